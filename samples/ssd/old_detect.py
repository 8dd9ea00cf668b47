"""An application from the time of TensorRT 8, for the tiny SSD beside it. It prints what it finds in seeded images.

It needs the UFF parser, implicit batch and binding indices. `uffmig port` writes the patch that frees it of them.
"""

import argparse
from pathlib import Path

import numpy as np
import pycuda.autoprimaryctx  # noqa: F401
import pycuda.driver as cuda
import tensorrt as trt

MODEL = Path(__file__).with_name("ssd.uff")
INPUT_SHAPE = (3, 10, 10)
MAX_BATCH = 2
IMAGES = 4
LOGGER = trt.Logger(trt.Logger.WARNING)


def build_engine():
    trt.init_libnvinfer_plugins(LOGGER, "")
    builder = trt.Builder(LOGGER)
    builder.max_batch_size = MAX_BATCH
    network = builder.create_network()

    parser = trt.UffParser()
    parser.register_input("Input", INPUT_SHAPE)
    parser.register_output("NMS")
    if not parser.parse(str(MODEL), network):
        raise SystemExit("The model does not parse.")

    config = builder.create_builder_config()
    config.max_workspace_size = 1 << 30
    config.clear_flag(trt.BuilderFlag.TF32)
    return builder.build_engine(network, config)


class Detector:
    def __init__(self, engine):
        self.engine = engine
        self.context = engine.create_execution_context()
        self.stream = cuda.Stream()
        self.hosts, self.devices = [], []
        for index in range(engine.num_bindings):
            size = trt.volume(engine.get_binding_shape(index)) * engine.max_batch_size
            self.hosts.append(cuda.pagelocked_zeros(size, np.float32))
            self.devices.append(cuda.mem_alloc(self.hosts[index].nbytes))

    def detect(self, images):
        """For each image, rows of class, score, xmin, ymin, xmax and ymax."""
        image_at = self.engine.get_binding_index("Input")
        rows_at = self.engine.get_binding_index("NMS")
        counts_at = self.engine.get_binding_index("NMS_1")

        self.hosts[image_at][: images.size] = images.ravel()
        cuda.memcpy_htod_async(self.devices[image_at], self.hosts[image_at], self.stream)
        bindings = [int(memory) for memory in self.devices]
        if not self.context.execute_async(batch_size=len(images), bindings=bindings, stream_handle=self.stream.handle):
            raise SystemExit("The engine does not run.")
        for index in range(self.engine.num_bindings):
            if not self.engine.binding_is_input(index):
                cuda.memcpy_dtoh_async(self.hosts[index], self.devices[index], self.stream)
        self.stream.synchronize()

        _, most, columns = self.engine.get_binding_shape(rows_at)
        rows = self.hosts[rows_at].reshape(-1, most, columns)
        counts = self.hosts[counts_at].view(np.int32)  # the plugin declares floats, and writes integers
        return [rows[item, : counts[item], 1:].copy() for item in range(len(images))]


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--batch", type=int, default=1, choices=range(1, MAX_BATCH + 1))
    batch = options.parse_args().batch

    engine = build_engine()
    if engine is None:
        raise SystemExit("The engine does not build.")
    detector = Detector(engine)
    images = np.random.RandomState(2019).uniform(-1, 1, (IMAGES, *INPUT_SHAPE)).astype(np.float32)
    for first in range(0, IMAGES, batch):
        for number, rows in enumerate(detector.detect(images[first : first + batch]), first):
            for label, score, *box in rows:
                print(f"image {number} class {label:.0f} score {score:.6f} box", *(f"{side:.6f}" for side in box))


if __name__ == "__main__":
    main()
