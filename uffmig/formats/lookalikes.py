"""Files that get mistaken for a model. Each answer completes the sentence "FILE is ..."."""

from __future__ import annotations

import re
from pathlib import Path

_HEAD = 4096  # bytes
_LENGTH = rb"[\x80-\xff]{0,9}[\x00-\x7f]"  # of a protobuf field
_TABLE_FOOTER = bytes.fromhex("57fb808b247547db")

_CHECKPOINT = "part of a TensorFlow checkpoint ({}). Freeze the model into one .pb, or export a SavedModel."
_KERAS = "a Keras {}. Load the model in Keras, and write a SavedModel with `model.export`."
_PYTORCH = "a PyTorch file ({}). Load it in PyTorch, and export it with `torch.onnx.export`."
_PADDLE = "a PaddlePaddle {}. Convert the model with paddle2onnx, and name the ONNX file."
_CAFFE = "a Caffe {}, which uffmig does not read. Convert the model to ONNX first."
_ARCHIVE = "an archive ({}). Unpack it, and name the model inside."
_ARRAYS = "a file of NumPy arrays, such as a recording. Name the model, and pass this file to --inputs or --reference."
_ENGINE = "a TensorRT engine, which holds no portable model. Use the .uff, .pb or .onnx that it was built from."

_TEXTS = (
    (rb"(?is)\s*<(!doctype|html|head|body|\?xml|!--)", "a web page, not the model. Download the raw file."),
    (rb'(?s)\s*\{.*"(class_name|keras_version)"', _KERAS.format("model's JSON description, without weights")),
    (rb'\s*\{\s*"base_code"', _PADDLE.format("program")),
    (rb'\s*(\[\s*)?\{\s*"', "JSON text, such as a server's error page, not the model. Download the raw file."),
    (rb"(all_)?model_checkpoint_path", _CHECKPOINT.format("its list of files")),
    (rb"(?ms).*^layers? *:? *\{", _CAFFE.format("network description")),
    (rb"meta_info_def\s*\{", _CHECKPOINT.format("its graph, as text")),
    (rb"saved_model_schema_version", "a SavedModel in text form. Save it again in binary form, or freeze it."),
    (rb"TRT-\d+-\w+Calibration", "an INT8 calibration cache. Name the model, and pass this file to --calibration."),
)
_BINARIES = (
    (rb"PK\x03\x04.{26}[^\x00]*/(data\.pkl|\.data/|code/)", _PYTORCH.format("a zip of pickles")),
    (rb"PK\x03\x04.{26}(metadata\.json.*keras_version|model\.weights\.h5)", _KERAS.format(".keras archive")),
    (rb"PK\x03\x04.{26}[^\x00]{1,255}\.npy|\x93NUMPY", _ARRAYS),
    (rb"PK(\x03\x04|\x05\x06)", _ARCHIVE.format("zip")),
    (rb"\x1f\x8b", _ARCHIVE.format("gzip")),
    (rb".{257}ustar(\x0000|  \x00)", _ARCHIVE.format("tar")),
    (rb"7z\xbc\xaf\x27\x1c", _ARCHIVE.format("7z")),
    (rb"BZh[1-9]", _ARCHIVE.format("bz2")),
    (rb"\xfd7zXZ\x00", _ARCHIVE.format("xz")),
    (rb"\x28\xb5\x2f\xfd", _ARCHIVE.format("zstd")),
    (rb"Rar!\x1a\x07", _ARCHIVE.format("rar")),
    (rb"\x89HDF", _KERAS.format("HDF5 file")),
    (rb"\x80[\x02-\x05](\x95.{8})?(\x8a\x0a\x6c\xfc\x9c\x46|.*torch)", _PYTORCH.format("a pickle")),
    (rb"\x80[\x02-\x05]", "a Python pickle, as PyTorch and PaddlePaddle save weights. Export the model to ONNX."),
    (rb".{4}TFL3", "a TensorFlow Lite model. Convert it with `python -m tf2onnx.convert --tflite`."),
    (rb'[pfv]trt|..\x00\x00\{".*\}[pfv]trt', _ENGINE),
    (rb"\x0a" + _LENGTH + rb"\x08\x00\x10", _PADDLE.format("program")),
    (rb"\x00{16}.\x00\x00\x00\x08", _PADDLE.format("model's weights")),
    (rb"\x0a%b(\x0a\x00)?\x12%b\x0a%b\x0a" % (_LENGTH, _LENGTH, _LENGTH), _CHECKPOINT.format("its .meta graph")),
)
# Raw weights and encrypted files have no signature, so here the name is all there is.
_NAMES = (
    (r".*\.data-\d+-of-\d+", _CHECKPOINT.format("its weights")),
    (r".*\.meta", _CHECKPOINT.format("its .meta graph")),
    (r".*\.pdiparams|__params__", _PADDLE.format("model's weights")),
    (r".*\.caffemodel", _CAFFE.format("model")),
    (r".*\.onnx[._]data", "the external data of an ONNX model. Name the .onnx file beside it."),
    (r".*\.tlt", "a TAO training checkpoint. Export it with TAO, and name the .etlt or .onnx file."),
)


def is_text(content: bytes) -> bool:
    return not re.search(rb"[\x00-\x08\x0e-\x1f]", content[:_HEAD])


def by_signature(content: bytes) -> str | None:
    head = content[:_HEAD]
    if is_text(head):
        head = head.removeprefix(b"\xef\xbb\xbf")
        return lfs_pointer(head) or next((what for pattern, what in _TEXTS if re.match(pattern, head)), None)
    if content.endswith(_TABLE_FOOTER):
        return _CHECKPOINT.format("its index")
    if _is_caffe(head):
        return _CAFFE.format("model")
    return next((what for pattern, what in _BINARIES if re.match(pattern, head, re.DOTALL)), None)


def by_name(path: Path) -> str | None:
    return next((what for pattern, what in _NAMES if re.fullmatch(pattern, path.name)), None)


def lfs_pointer(head: bytes) -> str | None:
    if not head.startswith(b"version https://git-lfs"):
        return None
    size = re.search(rb"(?m)^size (\d{1,20})", head)
    real = f"the file of {int(size[1])} bytes" if size else "the file"
    return f"a Git LFS pointer, not {real} that it stands for. Fetch that with `git lfs pull`."


def _is_caffe(head: bytes) -> bool:
    """It opens with a layer, or with its name where a frozen graph has a node."""
    if head.startswith(b"\xa2\x06"):
        return True
    if len(head) < 3 or head[0] != 0x0A or head[1] > 127:
        return False
    name, rest = head[2 : 2 + head[1]], head[2 + head[1] :]
    return bool(re.fullmatch(rb"[ -~]*", name)) and rest.startswith((b"\xa2\x06", b"\x12", b"\x1a"))
