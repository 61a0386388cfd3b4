"""Turning variables into constants."""
