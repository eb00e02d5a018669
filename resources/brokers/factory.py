"""The one place where a broker is made."""
