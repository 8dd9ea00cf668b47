"""How much a model may ask for. docs/limits.md gives the reasons."""

MAX_FILE_BYTES = 2**31 - 1  # protobuf's own limit
MAX_CONSTANT_BYTES = 2**31 - 1
MAX_EXPANSION_BYTES = 2**31 - 1  # all that a model's constants hold beyond what its files store
