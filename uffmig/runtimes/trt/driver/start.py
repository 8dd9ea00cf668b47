"""The worker's program: `python start.py LIFELINE`. Its standard input is a socket for requests and answers."""

import fcntl
import importlib.util
import os
import resource
import signal
import socket
import sys
import warnings
from pathlib import Path

_PACKAGE = "uffmig_driver"


def end_with_parent(lifeline: int) -> None:
    """Only the parent holds the pipe's other end. When that closes, SIGIO ends us, even inside a native call."""
    signal.signal(signal.SIGIO, signal.SIG_DFL)
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


def import_own_package() -> None:
    """By its place, so that neither our files nor uffmig's neighbours hide this Python's own modules."""
    folder = Path(__file__).resolve().parent
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != folder]
    spec = importlib.util.spec_from_file_location(_PACKAGE, str(folder / "__init__.py"))
    assert spec
    sys.modules[_PACKAGE] = importlib.util.module_from_spec(spec)


def main() -> None:
    end_with_parent(int(sys.argv[1]))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # an abort is an answer, and a core would hold the model
    warnings.simplefilter("ignore")  # TensorRT 8 calls implicit batch deprecated
    import_own_package()
    try:
        serving = importlib.import_module(f"{_PACKAGE}.serving")
    except ImportError as error:  # of NumPy
        sys.exit(str(error))
    serving.serve(socket.socket(socket.AF_UNIX, fileno=0))
    os._exit(0)  # pycuda and TensorRT can abort as they are unloaded


if __name__ == "__main__":
    main()
