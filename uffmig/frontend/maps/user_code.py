"""Running a user's Python file, and saying which of its lines failed."""

from __future__ import annotations

import contextlib
import linecache
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from uffmig.core.errors import InputError, MissingComponentError, UffmigError, describe_slip, is_type_slip
from uffmig.core.files import read_bytes
from uffmig.frontend.maps import graphs, nodes
from uffmig.frontend.maps.stand_ins import NotProvidedError, installed


@contextlib.contextmanager
def executed(path: Path, module_name: str) -> Iterator[ModuleType]:
    """Execute a file and yield its module. Its neighbours can be imported until the block ends."""
    code = read_bytes(path)
    folder = path.resolve().parent
    module = ModuleType(module_name)
    module.__file__ = str(path.absolute())
    search_path, loaded = list(sys.path), set(sys.modules)
    sys.path.insert(0, str(folder))
    try:
        with installed({module_name: module}):
            exec(compile(code, module.__file__, "exec", dont_inherit=True), vars(module))
            yield module
    except Exception as error:
        raise _explained(error, path, module.__file__, folder) from None
    finally:
        # Neighbours hold on to the stand-ins, and the next file may have others of the same names.
        added = sys.modules.keys() - loaded
        neighbours = {name for name in added if _is_neighbour(sys.modules[name], name, folder)}
        for name in added:
            if name.partition(".")[0] in neighbours:
                del sys.modules[name]
        sys.path[:] = search_path


def _is_neighbour(module: object, name: str, folder: Path) -> bool:
    if "." in name or not isinstance(module, ModuleType):
        return False
    places = [vars(module).get("__file__"), *vars(module).get("__path__", ())]
    return any(place and Path(place).parent == folder for place in places)


def _explained(error: Exception, path: Path, filename: str, folder: Path) -> UffmigError:
    places = [(frame.filename, frame.lineno or 0) for frame in traceback.extract_tb(error.__traceback__)]
    if is_type_slip(error) and _is_past_the_arguments([file for file, _ in places], filename, folder):
        return UffmigError(
            f"uffmig's own code failed while it ran {path} ({describe_slip(error)}). It sees nothing wrong "
            "with the call, so this is most likely a bug in uffmig. Please report it."
        )
    what = f"{type(error).__name__}: {error}"
    if isinstance(error, UffmigError | NotProvidedError):
        what = str(error)
    elif isinstance(error, ModuleNotFoundError):
        what += "\n  Install it in uffmig's environment. If only the inference needs it, take the import out of a copy."
    elif isinstance(error, SyntaxError) and error.filename:
        places.append((error.filename, error.lineno or 0))
        what = f"{type(error).__name__}: {error.msg}"
        what += "\n  If the file is Python 2, convert a copy first, as with 2to3, and check its divisions."
    own = [place for place in places if place[0] == filename][-1:]
    beside = [place for place in places if place[0] == filename or _is_users(Path(place[0]), folder)][-1:]
    lines = []
    for file, number in dict.fromkeys(own + beside):
        linecache.checkcache(file)
        lines.append(f"{path if file == filename else file}, line {number}: {linecache.getline(file, number).strip()}")
    message = "\n".join([*lines, f"  {what}"]) if lines else f"{path}: {what}"
    if isinstance(error, MissingComponentError | NotProvidedError):
        return MissingComponentError(message)
    explained = InputError(message)
    explained.blockers = error.blockers if isinstance(error, InputError) else ()
    return explained


def _is_past_the_arguments(files: list[str], filename: str, folder: Path) -> bool:
    """Whether the user's last line got into graphsurgeon or a conversion. A call that does not fit never does."""
    stages = [Path(__file__).parents[2] / package for package in ("api", "lowering", "transforms")]
    for file in reversed(files):
        if file in (graphs.__file__, nodes.__file__) or any(map(Path(file).is_relative_to, stages)):
            return True
        if file == filename or _is_users(Path(file), folder):
            break
    return False


def _is_users(file: Path, folder: Path) -> bool:
    return file.is_relative_to(folder) and not is_library(file)


def is_library(file: Path) -> bool:
    """Whether a file belongs to Python, to uffmig or to an installed package."""
    homes = (Path(__file__).parents[2], Path(traceback.__file__).parent)
    return any(map(file.is_relative_to, homes)) or not {"site-packages", "dist-packages"}.isdisjoint(file.parts)
