"""Migrate every model under a folder."""
