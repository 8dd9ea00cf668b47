import dataclasses
import io
import json
import tracemalloc
import zipfile

import numpy as np
import pytest

from tests.support.samples import ROOT
from uffmig import Binding, InputError
from uffmig.formats.recordings import Recording, is_recording, load_recording, save_recording

STORED = ROOT / "tests/stored/recording-v1.npz"
X = np.arange(12, dtype=np.float32).reshape(2, 3, 2)
RECORDING = Recording(
    inputs=(Binding(name="../é:0", dtype="float32", shape=("batch", 3, 2)),),
    outputs=(Binding(name="file", dtype="float16", shape=None), Binding(name="count", dtype="int32", shape=())),
    feeds=[{"../é:0": X[:1]}, {"../é:0": X}],
    results=[[X[0].T.astype(np.float16), np.array(1, np.int32)], [np.zeros((0, 3), np.float16), np.array(2, np.int32)]],
    runtime="A runtime",
    precision="fp16",
    latencies_ms=(0.25, 1.5),
)


def assert_whole(loaded):
    np.testing.assert_equal(dataclasses.asdict(loaded), dataclasses.asdict(RECORDING))
    assert [(result.dtype, result.shape) for result in loaded.results[1]] == [("float16", (0, 3)), ("int32", ())]


def test_version_1_opens_whole():
    assert_whole(load_recording(STORED))


def test_round_trip_keeps_names_out_of_the_archive(tmp_path):
    save_recording(RECORDING, tmp_path / "no suffix")
    assert_whole(load_recording(tmp_path / "no suffix"))
    assert all(name.isidentifier() for name in np.load(tmp_path / "no suffix"))


def test_other_files_are_not_recordings(tmp_path):
    np.savez(tmp_path / "plain.npz", x=X)
    assert not any(map(is_recording, [tmp_path / "plain.npz", tmp_path, tmp_path / "absent", ROOT / "README.md"]))
    with pytest.raises(InputError, match="is not a recording"):
        load_recording(tmp_path / "plain.npz")


def test_a_cut_off_file_says_so(tmp_path):
    (tmp_path / "r.npz").write_bytes(STORED.read_bytes()[:-200])
    assert is_recording(tmp_path / "r.npz")
    with pytest.raises(InputError, match="damaged or cut off"):
        load_recording(tmp_path / "r.npz")


def test_a_flipped_byte_is_refused_or_harmless(tmp_path):
    content = STORED.read_bytes()
    for position in range(0, len(content), 3):
        (tmp_path / "r.npz").write_bytes(
            content[:position] + bytes([content[position] ^ 255]) + content[position + 1 :]
        )
        try:
            assert_whole(load_recording(tmp_path / "r.npz"))
        except InputError as error:
            assert "r.npz" in str(error)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2, "runs": None}, "newer uffmig"),
        ({"runs": 10**12, "inputs": [], "outputs": []}, "more runs than it holds"),
        ({"runs": 3}, "run2_input0"),
        ({"runs": 0}, "no runs"),
        ({"precision": "fp4"}, "none of fp32"),
        ({"latencies_ms": ["fast"]}, "'fast' in place of"),
        ({"inputs": [{"name": 1, "dtype": None, "shape": None}]}, "in place of str"),
    ],
)
def test_bad_metadata(change, message, tmp_path):
    arrays = dict(np.load(STORED))
    metadata = json.loads(arrays["uffmig_recording"].tobytes()) | change
    np.savez(tmp_path / "r.npz", **arrays | {"uffmig_recording": np.frombuffer(json.dumps(metadata).encode(), "u1")})
    with pytest.raises(InputError, match=message):
        load_recording(tmp_path / "r.npz")


@pytest.mark.parametrize(("dtype", "message"), [("<f4", "declares the shape"), ("|O", "does not hold numbers")])
def test_a_header_is_not_believed(dtype, message, tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": dtype, "fortran_order": False, "shape": (2**30,)})
    with zipfile.ZipFile(STORED) as old, zipfile.ZipFile(tmp_path / "r.npz", "w") as new:
        for name in old.namelist():
            new.writestr(name, header.getvalue() if name == "run0_input0.npy" else old.read(name))
    tracemalloc.start()
    with pytest.raises(InputError, match=message):
        load_recording(tmp_path / "r.npz")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**22
