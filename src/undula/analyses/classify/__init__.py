"""``undula classify``."""
