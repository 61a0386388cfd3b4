"""What a file means: nodes, references, functions and op signatures."""
