"""The command line. Each command parses its options, calls one public function and prints the result."""

import atexit
import errno
import gc
import logging
import os
import sys
from typing import Any, NoReturn

import click

import uffmig
from uffmig.cli import applications, comparisons, conversions, migrations
from uffmig.cli.deferral import defer_unneeded_imports
from uffmig.core.processes import unwinding_when_killed

_COLLECT_AFTER = 1_000_000  # new objects. Imports and graphs make many that all stay alive
_INTERRUPTED = 130  # as a shell reports Ctrl-C


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # not by the alphabet

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:  # which Click would report as a failed check
            _stop("Interrupted. No file is left half written.", _INTERRUPTED)


@click.group(
    cls=_Commands,
    commands=[*migrations.COMMANDS, *conversions.COMMANDS, *comparisons.COMMANDS, *applications.COMMANDS],
    context_settings={"show_default": True},
)
@click.version_option(uffmig.__version__, message="uffmig %(version)s", help="Print the version.")
def app() -> None:
    """Move TensorRT UFF models and TensorFlow frozen graphs to ONNX and today's TensorRT.

    Start with `uffmig migrate MODEL -o out`. Each command's --help ends with examples.

    Exit status: 0 done; 1 a check failed; 2 the input was refused; 3 a needed component is missing.
    """


def main() -> None:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or ONNX Runtime reports on the models that it runs
    defer_unneeded_imports()
    gc.set_threshold(_COLLECT_AFTER)
    atexit.register(gc.freeze)  # or the last collection walks every module and node
    logging.getLogger("onnx_ir").setLevel(logging.CRITICAL)  # it logs tracebacks for what we report
    try:
        with unwinding_when_killed():
            app(prog_name="uffmig")
    except uffmig.InputError as error:
        from uffmig.cli.remedies import rerun

        commands = [f"As a command:\n  {command}" for command in rerun(each.flags for each in error.advice)]
        _stop("\n".join([str(error), *commands]), error.exit_status)
    except uffmig.UffmigError as error:
        _stop(error, error.exit_status)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            _stop(f"{error}. Make room, also for temporary files, which go to $TMPDIR.", 2)
        _stop(f"{error}.", 2)
    except MemoryError:
        _stop("Memory ran out. Check the model's sizes, and --shape.", 2)


def _stop(message: object, status: int) -> NoReturn:
    from uffmig.cli.views.terminal import discard, show_error

    show_error(message)
    try:
        sys.stdout.flush()
    except OSError:
        discard(sys.stdout)
    sys.exit(status)
