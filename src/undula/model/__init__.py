"""The types that every layer shares. Import each from its own module."""
