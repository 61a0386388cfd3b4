"""The parts of `run`: matching a second model to the first, and the report."""
