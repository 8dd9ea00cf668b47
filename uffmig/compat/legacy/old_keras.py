"""The Keras of TensorFlow 1, for scripts that freeze a model through its session. It lives on as `tf-keras`."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import re
from types import ModuleType

from uffmig.core.errors import MissingComponentError

USES_SESSION = re.compile(r"\b(get_session|set_session|set_learning_phase)\b")
_NAME = re.compile(r"(?:tensorflow\.(?:compat\.v1\.|python\.)?)?keras((?:\.\w+)*)")
_HOME = "tf_keras.api._v1.keras"


def is_keras(name: str) -> bool:
    return bool(_NAME.fullmatch(name))


def has_old_keras() -> bool:
    return importlib.util.find_spec("tf_keras") is not None


def require_old_keras(feature: str) -> None:
    if not has_old_keras():
        raise MissingComponentError(
            f"The script uses {feature}, which Keras 3 does not have. Install Keras 2: pip install tf-keras."
        )


def old_keras(name: str) -> ModuleType:
    """Modules such as `keras.layers.core` are gone. Their names are in the package above them."""
    require_old_keras("Keras's session")
    parts = _NAME.sub(r"\1", name).replace(".engine", ".layers").split(".")
    for end in range(len(parts), 1, -1):
        with contextlib.suppress(ModuleNotFoundError):
            return importlib.import_module(_HOME + ".".join(parts[:end]))
    return importlib.import_module(_HOME)
