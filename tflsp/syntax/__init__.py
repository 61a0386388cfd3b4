"""Protobuf text format: the schema, the parser and the printer."""
