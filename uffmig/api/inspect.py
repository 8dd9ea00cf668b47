"""`uffmig inspect`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from uffmig.core.files import AnyPath
from uffmig.core.options import ModelOptions, check_options
from uffmig.core.progress import Progress, quiet
from uffmig.core.results import Inspection
from uffmig.core.workspace import workspace

if TYPE_CHECKING:
    from typing_extensions import Unpack


@workspace()
def inspect(model: AnyPath, *, progress: Progress = quiet, **options: Unpack[ModelOptions]) -> Inspection:
    """Describe any model that `convert` takes, or a UFF file's text dump. Nothing is written.

    The result lists what `convert` would refuse, given the same options. Without its key, an .etlt file is
    described from its header.

    Raises:
        InputError: The file is not a model, or is too damaged to describe.
    """
    from uffmig.api.steps.inspection import describe

    check_options(options)
    return describe(Path(model), options, progress)
