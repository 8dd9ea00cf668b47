"""Models side by side: their outputs, the first layer that differs, and their speed."""
