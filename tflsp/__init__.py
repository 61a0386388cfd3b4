"""Check, summarize, diff and transform TensorFlow graphs."""
