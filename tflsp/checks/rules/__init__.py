"""The rules, in a file for each family."""
