"""The source graph, and what older tools made of it."""
