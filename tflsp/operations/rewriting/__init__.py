"""Writing a changed copy of a checkpoint."""
