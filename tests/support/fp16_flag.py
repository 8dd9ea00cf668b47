"""Builds with the builder's FP16 flag, which users set and `uffmig build` does not."""

import functools
import os

from uffmig.runtimes.trt.driver.building import OnnxNetwork
from uffmig.runtimes.trt.driver.library import Library


class _WithFp16Flag(OnnxNetwork):
    def _allow_stated_precision(self, config):
        config.set_flag(self._api.BuilderFlag.FP16)


@functools.cache
def own_library():
    """TensorRT in this process. Its builds share the timings of their kernels."""
    library = Library(keeps_tf32=False)
    library.load_plugins([])
    return library


def build_with_fp16_flag(model, max_batch=1):
    """As `trtexec --fp16` does: the builder may narrow any layer of a float32 model. Returns the engine's path."""
    network = _WithFp16Flag(own_library())
    network.parse(os.fsencode(model))
    model.with_suffix(".engine").write_bytes(network.build(max_batch, {}))
    return model.with_suffix(".engine")
