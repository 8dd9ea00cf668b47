"""What concerns the whole application, and no one line of it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from uffmig.compat.porting.helpers import MIGRATED
from uffmig.compat.porting.sites import File


def notes_on(files: Sequence[File], is_rtx: bool) -> Iterator[str]:
    helpers = {name for file in files for name in file.helpers}
    users = [file for file in files if file.source in file.application.kinds.users]
    if helpers & {"_trt_parse_migrated", "parseMigrated"}:
        yield f"In place of FOLDER/NAME.uff, the patched application reads FOLDER/{MIGRATED}/NAME.onnx."
    if any(file.mentions("deserialize") for file in users):
        yield "An engine loads only on the TensorRT that built it. Replace each one that the application saved."
    if helpers & {"_trt_item_shape", "itemShape"}:
        yield (
            "Shapes are patched to leave out the batch, as before. The old engine also padded some with ones: "
            "where the code reads single axes, check them against the bindings that `migrate` prints."
        )
    if any(file.source.language == "cpp" and file.version >= (10, 0) for file in users):
        library = "libtensorrt_onnxparser_rtx and libtensorrt_rtx" if is_rtx else "libnvonnxparser"
        yield f"Sizes in a Dims are now int64_t: check printf and std::max. Link {library}, not libnvparsers."
    if is_rtx and users:
        yield "TensorRT-RTX has no stock plugins. For float32 accuracy, build and run with NVIDIA_TF32_OVERRIDE=0."
