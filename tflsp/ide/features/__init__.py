"""The editor features, in a file for each LSP request."""
