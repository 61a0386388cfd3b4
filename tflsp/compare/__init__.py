"""Semantic comparison of graphs and of checkpoints."""
