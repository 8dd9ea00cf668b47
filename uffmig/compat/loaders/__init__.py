"""Short programs that load a migrated engine with today's API."""
