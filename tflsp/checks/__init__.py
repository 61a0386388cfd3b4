"""Diagnostics and their fixes, one file a family."""
