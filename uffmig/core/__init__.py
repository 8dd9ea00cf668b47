"""Errors, results, limits, targets and safe files: what every other package shares."""
