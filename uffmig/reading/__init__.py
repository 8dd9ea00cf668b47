"""From a file to the source graph. Formats and their quirks end here."""
