"""The language server. Handlers translate, no more."""
