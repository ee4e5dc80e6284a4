"""``undula motifs``."""
