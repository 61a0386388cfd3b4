"""Graph transforms, their grammar, and their results as text edits."""
