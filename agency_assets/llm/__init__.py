"""The screen and the debate, and the councils that sit in them."""
