"""Stages over a results folder: what to do, what is done already, and who does it."""
