"""A snapshot: a graph with its op definitions, inferred shapes and checkpoints."""
