import pytest


@pytest.fixture
def says(cli, tmp_path, monkeypatch):
    """Run a command line in the test's folder, check its exit status, and return what it printed, on one line."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        outcome = cli(*line.split())
        printed = " ".join((outcome.out + outcome.err).split())
        assert outcome.status == status, printed
        return printed

    return run
