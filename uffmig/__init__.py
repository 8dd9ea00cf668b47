"""Move TensorRT UFF models and TensorFlow frozen graphs to ONNX and today's TensorRT.

The names in `__all__` are the public interface. Every submodule is private.
"""

from uffmig.commands.build import build
from uffmig.commands.check import check
from uffmig.commands.compare import compare
from uffmig.commands.convert import convert
from uffmig.commands.deploy import Deployment, deploy
from uffmig.commands.fix import fix
from uffmig.commands.inspect import inspect
from uffmig.commands.migrate import migrate
from uffmig.commands.migrate_script import migrate_script
from uffmig.commands.port import port
from uffmig.commands.record import record
from uffmig.commands.run import run
from uffmig.comparison.results import Comparison, Recorded
from uffmig.compat.porting.results import Porting
from uffmig.diagnoses import Diagnosis, Explanation, Refusal, Repair
from uffmig.errors import InputError, MissingComponentError, UffmigError
from uffmig.folders.migrate_folder import migrate_folder
from uffmig.folders.summary import Summary
from uffmig.options import ModelOptions
from uffmig.results import (
    Binding,
    Check,
    Conversion,
    Engine,
    Finding,
    Inspection,
    PortUse,
    Readings,
    Report,
    load_report,
)
from uffmig.user_plugins import plugin

__version__ = "0.1.0"

__all__ = [
    "Binding",
    "Check",
    "Comparison",
    "Conversion",
    "Deployment",
    "Diagnosis",
    "Engine",
    "Explanation",
    "Finding",
    "InputError",
    "Inspection",
    "MissingComponentError",
    "ModelOptions",
    "PortUse",
    "Porting",
    "Readings",
    "Recorded",
    "Refusal",
    "Repair",
    "Report",
    "Summary",
    "UffmigError",
    "build",
    "check",
    "compare",
    "convert",
    "deploy",
    "fix",
    "inspect",
    "load_report",
    "migrate",
    "migrate_folder",
    "migrate_script",
    "plugin",
    "port",
    "record",
    "run",
]
