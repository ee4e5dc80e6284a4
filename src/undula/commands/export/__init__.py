"""``undula export``."""
