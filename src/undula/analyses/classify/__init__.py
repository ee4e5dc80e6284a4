"""Find how well groups can be told apart, and by which features."""
