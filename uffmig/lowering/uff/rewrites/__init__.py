"""For each operation, a form that the old parser reads right. One is used only where the plain node will not do."""

from uffmig.lowering.uff.rewrites import built_in, custom  # noqa: F401  (they register rewrites)
from uffmig.lowering.uff.rewrites.site import REWRITES, Site

__all__ = ["REWRITES", "Site"]
