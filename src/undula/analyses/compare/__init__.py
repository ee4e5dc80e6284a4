"""``undula compare``."""
