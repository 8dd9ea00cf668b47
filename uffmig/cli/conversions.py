"""The commands that take one step with one model: convert it, look at it, build it, or mend it."""

import sys
from typing import Any

import click

import uffmig
from uffmig.cli.help import Command
from uffmig.cli.options import (
    BIND,
    BUILDERS,
    INPUTS,
    JSON,
    MAX_BATCH,
    MODEL,
    MODEL_OPTIONS,
    PATH,
    PRECISE,
    argument,
    option,
)


@click.command(cls=Command)
@MODEL
@option("-o --out destination", "OUT.onnx|OUT.uff", "The file to write.", type=PATH, required=True)
@MODEL_OPTIONS
@BIND
@JSON
def convert(as_json: bool, **arguments: Any) -> None:
    """Write a model as ONNX or as UFF."""
    from uffmig.cli.views.conversions import show_conversion
    from uffmig.cli.views.terminal import emit, with_progress

    emit(with_progress(uffmig.convert, **arguments), as_json, show_conversion)


@click.command(cls=Command)
@MODEL
@MODEL_OPTIONS
@JSON
def inspect(as_json: bool, **arguments: Any) -> None:
    """Show bindings, ops, plugins, ports and blockers."""
    from uffmig.cli.views.conversions import show_inspection
    from uffmig.cli.views.terminal import emit, with_progress

    emit(with_progress(uffmig.inspect, **arguments), as_json, show_inspection)


@click.command(cls=Command)
@MODEL
@option("-o --out destination", "OUT.engine", "The file to write.", type=PATH, required=True)
@MODEL_OPTIONS
@MAX_BATCH
@PRECISE
@BUILDERS
@JSON
def build(as_json: bool, **arguments: Any) -> None:
    """Build an engine from any model that converts."""
    from uffmig.cli.views.conversions import show_engine
    from uffmig.cli.views.terminal import emit, with_progress

    emit(with_progress(uffmig.build, **arguments), as_json, show_engine)


@click.command(cls=Command)
@argument("model", "[MODEL]", "The model file.", required=False)
@MODEL_OPTIONS
@option("--log", "FILE", "TensorRT's output, to explain; - is standard input.", type=PATH)
@BUILDERS
@JSON
def check(as_json: bool, **arguments: Any) -> None:
    """List every reason why a TensorRT would refuse a model."""
    from uffmig.cli.views.repairs import show_diagnosis
    from uffmig.cli.views.terminal import emit, with_progress

    diagnosis = with_progress(uffmig.check, **arguments)
    emit(diagnosis, as_json, show_diagnosis)
    if diagnosis.blockers or (diagnosis.model is None and diagnosis.explanations):
        sys.exit(1)


@click.command(cls=Command)
@MODEL
@option("-o --out destination", "OUT", "The mended copy to write.", type=PATH, required=True)
@MODEL_OPTIONS
@BIND
@INPUTS
@BUILDERS
@JSON
def fix(as_json: bool, **arguments: Any) -> None:
    """Mend an ONNX model for a TensorRT, or the ports of a .uff file."""
    from uffmig.cli.views.conversions import show_conversion
    from uffmig.cli.views.repairs import has_failed, show_repair
    from uffmig.cli.views.terminal import emit, with_progress

    result = with_progress(uffmig.fix, **arguments)
    if not isinstance(result, uffmig.Repair):
        emit(result, as_json, show_conversion)
        return
    emit(result, as_json, show_repair)
    if result.blockers or has_failed(result.checks):
        sys.exit(1)


COMMANDS = [convert, inspect, build, check, fix]
