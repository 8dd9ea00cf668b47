"""Move TensorRT UFF models and TensorFlow frozen graphs to ONNX and today's TensorRT.

The names in `__all__` are the public interface. Each is imported on first use. Every submodule is private.
"""

import importlib
from typing import TYPE_CHECKING

__version__ = "0.1.0"

_NAMES = {
    "api.build": "build",
    "api.check": "check",
    "api.compare": "compare",
    "api.convert": "convert",
    "api.deploy": "Deployment deploy",
    "api.fix": "fix",
    "api.folders.migrate_folder": "migrate_folder",
    "api.folders.summary": "Summary",
    "api.inspect": "inspect",
    "api.migrate": "migrate",
    "api.migrate_script": "migrate_script",
    "api.port": "port",
    "api.record": "record",
    "api.run": "run",
    "comparison.results": "Comparison Recorded",
    "compat.porting.results": "Porting",
    "core.diagnoses": "Diagnosis Explanation Refusal Repair",
    "core.errors": "InputError MissingComponentError UffmigError",
    "core.findings": "Finding",
    "core.options": "ModelOptions",
    "core.report": "Report load_report",
    "core.results": "Binding Check Conversion Engine Inspection PortUse Readings",
    "frontend.user_plugins": "plugin",
}
_HOMES = {name: f"uffmig.{module}" for module, names in _NAMES.items() for name in names.split()}

if TYPE_CHECKING:
    from uffmig.api.build import build as build
    from uffmig.api.check import check as check
    from uffmig.api.compare import compare as compare
    from uffmig.api.convert import convert as convert
    from uffmig.api.deploy import Deployment as Deployment
    from uffmig.api.deploy import deploy as deploy
    from uffmig.api.fix import fix as fix
    from uffmig.api.folders.migrate_folder import migrate_folder as migrate_folder
    from uffmig.api.folders.summary import Summary as Summary
    from uffmig.api.inspect import inspect as inspect
    from uffmig.api.migrate import migrate as migrate
    from uffmig.api.migrate_script import migrate_script as migrate_script
    from uffmig.api.port import port as port
    from uffmig.api.record import record as record
    from uffmig.api.run import run as run
    from uffmig.comparison.results import Comparison as Comparison
    from uffmig.comparison.results import Recorded as Recorded
    from uffmig.compat.porting.results import Porting as Porting
    from uffmig.core.diagnoses import Diagnosis as Diagnosis
    from uffmig.core.diagnoses import Explanation as Explanation
    from uffmig.core.diagnoses import Refusal as Refusal
    from uffmig.core.diagnoses import Repair as Repair
    from uffmig.core.errors import InputError as InputError
    from uffmig.core.errors import MissingComponentError as MissingComponentError
    from uffmig.core.errors import UffmigError as UffmigError
    from uffmig.core.findings import Finding as Finding
    from uffmig.core.options import ModelOptions as ModelOptions
    from uffmig.core.report import Report as Report
    from uffmig.core.report import load_report as load_report
    from uffmig.core.results import Binding as Binding
    from uffmig.core.results import Check as Check
    from uffmig.core.results import Conversion as Conversion
    from uffmig.core.results import Engine as Engine
    from uffmig.core.results import Inspection as Inspection
    from uffmig.core.results import PortUse as PortUse
    from uffmig.core.results import Readings as Readings
    from uffmig.frontend.user_plugins import plugin as plugin
else:
    __all__ = sorted(_HOMES)

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'uffmig' has no attribute {name!r}")
        return getattr(importlib.import_module(_HOMES[name]), name)

    def __dir__():
        return [*globals(), *__all__]
