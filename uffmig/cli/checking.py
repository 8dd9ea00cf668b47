"""The commands that find and mend what TensorRT refuses."""

from pathlib import Path
from typing import Annotated

import typer

import uffmig
from uffmig.cli.converting import show_conversion
from uffmig.cli.options import Bind, Json, Model, bind_choices, takes_model_options
from uffmig.cli.terminal import (
    emit,
    show_progress,
)
from uffmig.options import ModelOptions


@takes_model_options
def fix(
    model: Model,
    out: Annotated[Path, typer.Option("-o", "--out", metavar="OUT.uff", help="The mended copy to write.")],
    options: ModelOptions,
    bind: Bind = None,
    as_json: Json = False,
) -> None:
    """Mend a .uff file whose readers get the wrong output."""
    with show_progress() as progress:
        conversion = uffmig.fix(model, out, bind=bind_choices(bind), progress=progress, **options)
    emit(conversion, as_json, show_conversion)


COMMANDS = [fix]
