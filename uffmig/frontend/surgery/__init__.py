"""Edits of the source graph that leave what inference needs, with the right bindings."""
