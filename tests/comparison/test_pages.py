"""The HTML report, as a browser builds it."""

import shutil
import subprocess
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image

from tests.comparison.models import simple
from tests.support.uff_files import UffFile
from uffmig.api.compare import compare
from uffmig.api.record import record
from uffmig.core.measurements import Wire
from uffmig.formats.recordings import load_recording, save_recording

HOSTILE = "</text></svg><script>document.title='run'</script><b/onclick=\"x\">&amp;"
BROWSER = shutil.which("chromium") or shutil.which("chromium-browser")


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize(
    "reader", ["parser", pytest.param("browser", marks=pytest.mark.skipif(not BROWSER, reason="no Chromium"))]
)
def test_names_from_a_model_stay_text(reader, tmp_path):
    nodes = [[("Tanh", "x", "t"), (op, "t", HOSTILE), ("Neg", HOSTILE, f"y{HOSTILE}")] for op in ("Sin", "Cos")]
    models = [simple(tmp_path / f"<i>{at}.onnx", *each, outputs=f"y{HOSTILE}") for at, each in enumerate(nodes)]
    path = compare(models, html=tmp_path / "report.html").html
    markup = path.read_text()
    if reader == "browser":
        flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking", "--dump-dom"]
        command = [BROWSER, *flags, f"--user-data-dir={tmp_path / 'profile'}", path.as_uri()]
        markup = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    page = Page(markup)
    assert f"First diverging layer: {HOSTILE} (Cos)" in page.text and "<i>1.onnx" in page.text
    order = ("Differ", "Cause", "First wrong node", f"{HOSTILE} (Cos)", "Remedy", "Bindings", "Error by layer")
    places = [page.text.index(words) for words in order]
    assert places == sorted(places)
    assert {"script", "b", "i", "link", "iframe"}.isdisjoint(page.tags) and page.tags.count("circle") >= 3
    assert not [name for name, _ in page.attributes if name in ("href", "src") or name.startswith("on")]


def test_the_wiring_shows_which_reader_lost_its_port(tmp_path):
    u = UffFile()
    u.node("halves", "_Split", u.const("axis", np.int32(1)), u.input("x", [-1, 6]), num_split=2)
    u.node("y", "Binary", "halves", u.node("right", "Unary", "halves", func="sin"), func="sub")
    model, ports = u.save(tmp_path / "m.uff", "y"), {"y": ["halves:0"], "right": ["halves:1"]}
    comparison = compare([model, model], ports=ports, html=tmp_path / "r.html")
    (wiring,) = comparison.wirings
    assert wiring.wires == (Wire(reader="y", before=(0,), after=(0,)), Wire(reader="right", before=(0,), after=(1,)))
    page = Page(comparison.html.read_text())
    assert "As m.uff wires it" in page.text and page.attributes.count(("class", "node bad")) == 1


def test_detections_are_drawn_on_the_images(tmp_path):
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (100, 200, 3), np.uint8)).save(tmp_path / "cat.png")
    nodes = [("ReduceMax", "x", "peak", {"axes": [1, 2]}), ("Slice", "peak zero one last", "corner")]
    nodes += [("Mul", "corner slope", "lift"), ("Add", "lift row", "rows"), ("Ceil", "corner", "found")]
    constants = {"zero": np.int64([0]), "one": np.int64([1]), "last": np.int64([3])}
    row, slope = np.float32([0, 2, 0.5, 0.1, 0.2, 0.6, 0.9]), np.float32([0, 0, 0.3, 0, 0, 0, 0])
    model = simple(
        tmp_path / "m.onnx", *nodes, shape=(1, 3, 6, 4), outputs="rows found", row=row, slope=slope, **constants
    )
    page = Page(
        compare([model, model], images=tmp_path / "cat.png", scale=1 / 255, html=tmp_path / "r.html").html.read_text()
    )
    assert [value[:23] for name, value in page.attributes if name == "href"] == ["data:image/jpeg;base64,"]
    assert page.attributes.count(("width", "100.0")) == page.attributes.count(("height", "70.0")) == 2


def test_a_recordings_latencies_are_quoted_and_plotted(tmp_path):
    model = simple(tmp_path / "m.onnx", ("Sin", "x", "y"))
    recording = load_recording(record(model, tmp_path / "r.npz").paths[0])
    save_recording(replace(recording, latencies_ms=tuple(map(float, range(101)))), tmp_path / "r.npz")
    comparison = compare([tmp_path / "r.npz", model], html=tmp_path / "r.html")
    assert (comparison.speeds[0].latency.median_ms, comparison.speeds[0].latency.p99_ms) == (50, 99)
    assert ("aria-label", "Latency") in Page(comparison.html.read_text()).attributes
