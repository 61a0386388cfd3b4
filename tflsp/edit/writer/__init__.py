"""Turns an edited graph into minimal text edits, or into a binary message."""
