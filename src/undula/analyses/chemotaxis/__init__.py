"""Count the worms in each region over time, and give the chemotaxis index at the end."""
