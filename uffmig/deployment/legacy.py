"""What an old application said about its model, and the options of `migrate` that say the same."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

from uffmig.commands.inspect import inspect
from uffmig.errors import InputError
from uffmig.options import ModelOptions
from uffmig.results import Inspection


@dataclass
class Legacy:
    model: Path
    is_uff: bool  # and not a file whose content must tell
    inputs: dict[str, tuple[int, ...]]  # as given to registerInput. The empty name is the model's one input
    nhwc: bool
    outputs: list[str]
    max_batch: int
    precision: str
    calibration: Path | None
    key: str | None = field(default=None, repr=False)
    notes: list[str] = field(default_factory=list)

    def options(self, stated: ModelOptions) -> ModelOptions:
        """The user's own options win."""
        given = cast(ModelOptions, {name: value for name, value in stated.items() if value})
        options = ModelOptions(key=self.key) | given
        found = None if self.is_uff and "" not in self.inputs else inspect(self.model, **options)
        if found and found.model_format == "etlt":  # it has no key, which `migrate` will say
            return options
        if found and found.model_format == "onnx":
            return self._onnx_shapes(found) | self._precision(given) | options
        outputs = ModelOptions() if "outputs" in given else ModelOptions(outputs=self._outputs(options))
        return outputs | self._precision(given) | options | self._registered(given, found)

    def _registered(self, given: ModelOptions, found: Inspection | None) -> ModelOptions:
        inputs, nhwc = dict(self.inputs), self.nhwc
        if found and "" in inputs:
            if len(found.inputs) != 1:
                raise InputError(f"{self.model} has {len(found.inputs)} inputs. Name one with uff-input-blob-name.")
            inputs = {found.inputs[0].name: inputs[""]}
        stated = dict(given.get("uff_inputs") or {})
        settled = {*stated, *(given.get("shapes") or ())}
        inputs = {name: sizes for name, sizes in inputs.items() if name not in settled}
        if stated or "uff_nhwc" in given:
            nhwc = "uff_nhwc" in given
        if nhwc != self.nhwc:
            inputs = {name: (b, c, a) if nhwc else (c, a, b) for name, (a, b, c) in inputs.items()}
        return ModelOptions(uff_inputs=inputs | stated, uff_nhwc=nhwc and bool(inputs or stated))

    def _onnx_shapes(self, found: Inspection) -> ModelOptions:
        """An ONNX model states its layout and outputs itself. Only sizes that it leaves free need telling."""
        if len(self.inputs) != 1 or len(found.inputs) != 1:
            return ModelOptions()
        (entry,), (sizes,) = found.inputs, self.inputs.values()
        if not entry.shape or all(isinstance(size, int) for size in entry.shape[1:]):
            return ModelOptions()
        return ModelOptions(shapes={entry.name: (entry.shape[0] if isinstance(entry.shape[0], int) else -1, *sizes)})

    def _outputs(self, options: ModelOptions) -> list[str]:
        """`NMS_1` may be the second binding of `NMS`, or a node of its own."""
        numbered = {name: re.fullmatch(r"(.+)_\d+", name) for name in self.outputs}
        nodes = [name for name, found in numbered.items() if not found or found[1] not in numbered]
        if len(nodes) < len(numbered):
            bound = inspect(self.model, **options | {"outputs": nodes}).outputs
            if numbered.keys() <= {entry.name for entry in bound}:
                return nodes
        return self.outputs

    def _precision(self, given: ModelOptions) -> ModelOptions:
        precision = given.get("precision", self.precision)
        if precision != "int8" or "calibration" in given:
            return ModelOptions(precision=precision)
        if self.calibration and self.calibration.is_file():
            return ModelOptions(precision=precision, calibration=self.calibration)
        if "precision" not in given:
            lack = f"{self.calibration} is missing" if self.calibration else "none is named"
            self.notes.append(
                f"INT8 needs a calibration cache, and {lack}. The model is FP16 instead, which is DeepStream's "
                "fallback too. For INT8, add --calibration CACHE."
            )
        return ModelOptions(precision="fp16")
