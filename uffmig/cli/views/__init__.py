"""Results as text for a terminal. The commands import these late, since rich would slow `--help`."""
