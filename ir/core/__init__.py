"""Types, attributes, operations, op definitions, the builder and the verifier."""
