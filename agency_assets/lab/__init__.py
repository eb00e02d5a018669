"""The analyst's questions: does it predict, where did the money go, and what if."""
