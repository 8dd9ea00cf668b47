"""One rule for each operation: the layers that the parser makes of it, or why it refuses."""

from uffmig.frontend.old_parser.rules import arithmetic, axes, shapes, windows  # noqa: F401  (they register rules)
from uffmig.frontend.old_parser.tags import RULES

__all__ = ["RULES"]
