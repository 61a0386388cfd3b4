"""The picture of a graph: a JSON model of it, and a page that draws the model."""
