"""The source graph: how it is read, mapped and prepared, and what the old parser made of it."""
