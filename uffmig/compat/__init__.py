"""What serves code that was written for the old tools."""
