"""Transforms that compute: folding, fusing and quantising.

TensorFlow's own passes do the arithmetic. They abort on, or silently break, much that they were
not written for, so each is handed only a match that is known to suit it, cut out of its graph.
"""
