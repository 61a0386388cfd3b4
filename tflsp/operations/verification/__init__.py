"""The parts of `verify`: what is run, what it is fed, and how the results are compared."""
