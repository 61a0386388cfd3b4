"""The graph editor, through which every change to a graph is made."""
