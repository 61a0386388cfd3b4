"""Whole jobs that the editor, the command line and the Python API share."""
