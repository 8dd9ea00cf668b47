"""Move TensorRT UFF models and TensorFlow frozen graphs to ONNX and today's TensorRT.

The names in `__all__` are the public interface. Every submodule is private.
"""

from uffmig.commands.build import build
from uffmig.commands.convert import convert
from uffmig.commands.inspect import inspect
from uffmig.commands.migrate import migrate
from uffmig.errors import InputError, MissingComponentError, UffmigError
from uffmig.results import Binding, Check, Conversion, Engine, Finding, Inspection, PortUse, Report, load_report

__version__ = "0.1.0"

__all__ = [
    "Binding",
    "Check",
    "Conversion",
    "Engine",
    "Finding",
    "InputError",
    "Inspection",
    "MissingComponentError",
    "PortUse",
    "Report",
    "UffmigError",
    "build",
    "convert",
    "inspect",
    "load_report",
    "migrate",
]
