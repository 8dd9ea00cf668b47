"""Port sources in a folder, and apply the patch as a user would."""

import os
import subprocess
import textwrap

import pytest

import uffmig

INCLUDE = list(filter(None, os.environ.get("UFFMIG_INCLUDE", "").split(os.pathsep)))
needs_headers = pytest.mark.skipif(not INCLUDE, reason="UFFMIG_INCLUDE is not set")


def port(folder, files, target=None):
    """Returns the result, with the sources patched."""
    for name, content in files.items():
        (folder / name).write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
    before = {name: (folder / name).read_bytes() for name in files}
    porting = uffmig.port(folder, folder / "port.patch", target=target)
    assert before == {name: (folder / name).read_bytes() for name in files}
    if porting.patch:
        subprocess.run(["git", "apply", "--whitespace=nowarn", porting.patch], cwd=porting.root, check=True)
    return porting


def patched(porting):
    return [use.api for use in porting.uses if use.is_patched]


def left(porting):
    return [use.api for use in porting.uses if not use.is_patched]


def compile_cpp(*paths):
    flags = ["-std=c++17", "-fsyntax-only", "-Wall", "-Werror", *(f"-isystem{folder}" for folder in INCLUDE)]
    subprocess.run(["g++", *flags, *paths], check=True)
