"""``undula stimulus``."""
