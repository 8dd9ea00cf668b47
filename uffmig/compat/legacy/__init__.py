"""Old conversion scripts: our own `uff` package, and what runs a script with it."""
