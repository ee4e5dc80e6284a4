"""``undula fetch``."""
