"""Editor features: a snapshot of a text and an offset in, plain values out."""
