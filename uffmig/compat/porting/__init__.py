"""Port an application's sources to another TensorRT.

Each language's reader gives the same tree (`code`). `names` follows values through it, `facts` says what TensorRT
removed, `uses` finds it, `rewrites` says what to put in its place, and `edits` makes the patch.
"""
