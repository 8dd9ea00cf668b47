import tempfile

import pytest


@pytest.fixture
def here(tmp_path, monkeypatch):
    """Work deep inside an empty folder, which takes the temporary files too."""
    for name in ("a/b/work", "temp"):
        (tmp_path / name).mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "a/b/work")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temp"))
    return tmp_path
