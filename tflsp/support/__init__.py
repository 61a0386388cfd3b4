"""General helpers: files, streams, the wording of messages, and garbage collection."""
