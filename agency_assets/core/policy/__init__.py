"""Every threshold, with its default and its reason."""
