"""The graph view: a JSON model of a graph, and an HTML page that draws it."""
