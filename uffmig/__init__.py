"""Move TensorRT UFF models and TensorFlow frozen graphs to ONNX and today's TensorRT.

The names in `__all__` are the public interface. Every submodule is private.
"""

from uffmig.api.build import build
from uffmig.api.check import check
from uffmig.api.compare import compare
from uffmig.api.convert import convert
from uffmig.api.deploy import Deployment, deploy
from uffmig.api.fix import fix
from uffmig.api.folders.migrate_folder import migrate_folder
from uffmig.api.folders.summary import Summary
from uffmig.api.inspect import inspect
from uffmig.api.migrate import migrate
from uffmig.api.migrate_script import migrate_script
from uffmig.api.port import port
from uffmig.api.record import record
from uffmig.api.run import run
from uffmig.comparison.results import Comparison, Recorded
from uffmig.compat.porting.results import Porting
from uffmig.core.diagnoses import Diagnosis, Explanation, Refusal, Repair
from uffmig.core.errors import InputError, MissingComponentError, UffmigError
from uffmig.core.findings import Finding
from uffmig.core.options import ModelOptions
from uffmig.core.results import Binding, Check, Conversion, Engine, Inspection, PortUse, Readings, Report, load_report
from uffmig.frontend.user_plugins import plugin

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
