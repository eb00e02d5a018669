"""Files in, raw tables out; and the synthetic demo market."""
