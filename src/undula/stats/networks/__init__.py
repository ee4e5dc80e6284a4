"""Feature selection for phenotype networks."""
