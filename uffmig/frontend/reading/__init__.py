"""From a file's messages to the source graph, without its format's quirks."""
