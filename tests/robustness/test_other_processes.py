"""Two runs that want one folder, and a run that is killed."""

import os
import select
import shutil
import signal
from pathlib import Path

import pytest

import uffmig
from tests.comparison.models import simple
from tests.robustness.test_interruptions import start
from tests.support.samples import SPLIT

# It holds a pipe open for as long as it lives.
ENDLESS_MAP = (
    "import time\ndef preprocess(graph):\n  pipe = open('alive', 'wb', 0)\n  pipe.write(b'.')\n  time.sleep(99)"
)


def test_a_second_run_is_kept_out_of_the_folder(here):
    Path("models").mkdir()
    first, second = simple(Path("m.onnx"), ("Sin", "x", "y")), simple(Path("models/m.onnx"), ("Cos", "x", "y"))
    refusals = []

    def intrude(step):
        if step.startswith("Running") and not refusals:
            for job, model in ((uffmig.migrate, second), (uffmig.migrate_folder, "models")):
                with pytest.raises(uffmig.InputError, match="Another uffmig is writing into out") as refusal:
                    job(model, "out")
                refusals.append(refusal)

    uffmig.migrate(first, "out", progress=intrude)
    assert len(refusals) == 2 and uffmig.compare([first, "out/m.onnx"]).verdict == "agree"
    assert uffmig.migrate(second, "out").verdict != "failed"


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_a_worker_ends_with_its_parent(number, status, here):
    Path("in").mkdir()
    shutil.copy(SPLIT, "in")
    Path("in/config.py").write_text(ENDLESS_MAP)
    os.mkfifo("alive")
    with (
        os.fdopen(os.open("alive", os.O_RDONLY | os.O_NONBLOCK), "rb", 0) as alive,
        start("migrate in -o out") as parent,
    ):
        assert select.select([alive], [], [], 60)[0] and alive.read(1) == b"."
        parent.send_signal(number)
        assert parent.wait(30) == status
        assert select.select([alive], [], [], 30)[0] and alive.read(1) == b""
