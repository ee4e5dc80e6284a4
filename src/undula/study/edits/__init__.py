"""A person's corrections, applied to stored tracks."""
