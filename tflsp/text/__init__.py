"""Text buffers, positions, edits and unified diffs."""
