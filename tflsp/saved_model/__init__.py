"""A typed reading of a SavedModel: its folder, its signatures and its object graph."""
