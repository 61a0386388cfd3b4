"""Editor features: a snapshot and an offset in, plain values out."""
