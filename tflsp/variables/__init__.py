"""Which checkpoint key restores which variable, and the variable's value."""
