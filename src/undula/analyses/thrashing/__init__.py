"""Count the body bends per minute of each swimming worm."""
