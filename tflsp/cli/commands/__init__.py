"""The `CommandLine` subclasses of the commands that have flags or output of their own."""
