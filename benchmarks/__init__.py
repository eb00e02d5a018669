"""Speed and memory targets. Each benchmark prints one JSON object as its last line."""
