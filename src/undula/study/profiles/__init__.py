"""Read the profiles to analyse, from a results folder or from any table."""
