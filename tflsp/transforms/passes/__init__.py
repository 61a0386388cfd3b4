"""The transforms, in a file for each transform or family."""
