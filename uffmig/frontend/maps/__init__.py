"""Plugin maps: our own `graphsurgeon`, and what runs a user's config.py or TOML map with it."""
