"""Text without a grammar: buffers, positions, edits and files."""
