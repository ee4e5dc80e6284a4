"""The Open Worm Movement Database, as Zenodo serves it."""
