"""Move TensorRT UFF models and TensorFlow frozen graphs to ONNX and today's TensorRT.

The names in `__all__` are the public interface. Every submodule is private.
"""

from uffmig.commands.build import build
from uffmig.commands.check import check
from uffmig.commands.convert import convert
from uffmig.commands.fix import fix
from uffmig.commands.inspect import inspect
from uffmig.commands.migrate import migrate
from uffmig.commands.run import run
from uffmig.diagnoses import Diagnosis, Explanation, Refusal, Repair
from uffmig.errors import InputError, MissingComponentError, UffmigError
from uffmig.options import ModelOptions
from uffmig.results import Binding, Check, Conversion, Engine, Finding, Inspection, PortUse, Report, load_report
from uffmig.user_plugins import plugin

__version__ = "0.1.0"

__all__ = [
    "Binding",
    "Check",
    "Conversion",
    "Diagnosis",
    "Engine",
    "Explanation",
    "Finding",
    "InputError",
    "Inspection",
    "MissingComponentError",
    "ModelOptions",
    "PortUse",
    "Refusal",
    "Repair",
    "Report",
    "UffmigError",
    "build",
    "check",
    "convert",
    "fix",
    "inspect",
    "load_report",
    "migrate",
    "plugin",
    "run",
]
