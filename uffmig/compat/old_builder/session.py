"""The stand-in `tensorrt` of one run of a script."""

from __future__ import annotations

import traceback
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn

from uffmig.compat.old_builder.builder import Builder
from uffmig.compat.old_builder.parser import Network, Parser
from uffmig.compat.old_builder.request import BuildReached, Request
from uffmig.core.errors import InputError
from uffmig.frontend.maps import stand_ins
from uffmig.frontend.maps.trt_names import DataType
from uffmig.frontend.maps.user_code import is_library

_BY_NAME = {"FP32": DataType.FLOAT, "FP16": DataType.HALF, "INT8": DataType.INT8}
_LOADERS = ("deserialize_cuda_engine", "load_engine", "lite.Engine")


@dataclass
class Session:
    """`uff` has the functions of our `uff` package, which `trt.lite` called."""

    uff: Any
    network: Network | None = None  # the last that was parsed
    request: Request | None = None  # of the first build

    def modules(self) -> stand_ins.Modules:
        names = {
            **dict.fromkeys(("Builder", "create_infer_builder"), self._builder),
            **dict.fromkeys(("UffParser", "create_uff_parser"), self._parser),
            "uff_to_trt_engine": self._uff_to_engine,
            "uff_file_to_trt_engine": self._uff_file_to_engine,
            "Engine": self._lite_engine,
        }
        return stand_ins.tensorrt(_refusal, names)

    def _builder(self, logger: object = None) -> Builder:
        return Builder(self._stop)

    def _parser(self) -> Parser:
        return Parser(lambda network: setattr(self, "network", network))

    def _stop(self, request: Request) -> NoReturn:
        if self.request is None:
            frames = [frame for frame in traceback.extract_stack() if not is_library(Path(frame.filename))]
            self.request = replace(request, built_at=f"{Path(frames[-1].filename).name}, line {frames[-1].lineno}")
        raise BuildReached

    # The shortcuts of TensorRT 4. Scripts pass their arguments by these names.

    def _uff_to_engine(
        self,
        logger: object,
        stream: Any,
        parser: Parser,
        max_batch_size: int,
        max_workspace_size: int,
        datatype: DataType | str = DataType.FLOAT,
        plugin_factory: object = None,
        calibrator: object = None,
    ) -> NoReturn:
        if isinstance(datatype, str):
            datatype = _BY_NAME[datatype.upper()]
        builder = self._builder()
        builder.stated.update(
            max_batch_size=max_batch_size,
            max_workspace_size=max_workspace_size,
            fp16_mode=datatype == DataType.HALF,
            int8_mode=datatype == DataType.INT8,
            int8_calibrator=calibrator,
        )
        network = builder.create_network()
        parser.parse(stream, network)
        builder.build_cuda_engine(network)

    def _uff_file_to_engine(self, logger: object, uff_file: Any, *arguments: Any, **keywords: Any) -> NoReturn:
        self._uff_to_engine(logger, uff_file, *arguments, **keywords)

    def _lite_engine(
        self,
        *,
        framework: str | None = None,
        path: Any = None,
        stream: Any = None,
        input_nodes: Mapping[str, Sequence[int]] | None = None,
        output_nodes: Sequence[str] = (),
        max_batch_size: int = 1,
        max_workspace_size: int = 0,
        data_type: DataType = DataType.FLOAT,
        calibrator: object = None,
        **for_inference: Any,
    ) -> NoReturn:
        model = path or stream
        if framework in ("tf", "tensorflow"):
            model = self.uff.from_tensorflow(model, output_nodes)
        elif framework != "uff":
            raise _refusal(f"the framework {framework}" if framework else "tensorrt.lite.Engine")
        parser = self._parser()
        for name, sizes in (input_nodes or {}).items():
            parser.register_input(name, sizes)
        for name in output_nodes:
            parser.register_output(name)
        self._uff_to_engine(None, model, parser, max_batch_size, max_workspace_size, data_type, None, calibrator)


def _refusal(name: str) -> InputError:
    if name.endswith(_LOADERS):
        return InputError(
            "The script loads an engine, and has built none. The stand-in for TensorRT runs no inference. "
            "If the script builds only when its engine file is missing, move that file away."
        )
    if "onnx" in name.lower():
        return InputError("The script builds from ONNX, and not from UFF. Give that file to `uffmig migrate`.")
    return InputError(
        f"The script needs {name} before it has built an engine from a UFF model. "
        "The stand-in for TensorRT only takes down such a build, and runs nothing."
    )
