"""Which groups resemble each other: distances, clusters and a network."""
