"""Find which groups are alike: distances, clusters and a network."""
