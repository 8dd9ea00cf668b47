"""The rules, by family. Importing a module registers them, and for one node the first registered goes first."""

from uffmig.repair.rules import booleans, control_flow, integers, nms, operators, parameters, resize, schema, types

__all__ = ["booleans", "control_flow", "integers", "nms", "operators", "parameters", "resize", "schema", "types"]
