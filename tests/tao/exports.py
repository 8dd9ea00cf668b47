"""Small networks with the structure that TAO's exporters leave in a UFF file. None is a file from TAO itself."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytest

import uffmig
from tests.support.models import noise, run_onnx
from tests.tao import plain_networks, single_shot, two_stage
from tests.tao.keras_layers import Keras

BATCH = 2


@dataclass
class Export:
    """The seed of a detector's image leaves no choice close to a tie."""

    network: Callable
    size: tuple
    seed: int = 0
    bias_shape: tuple = (-1, 1, 1)

    @property
    def image(self):
        """Noise on coarse blocks, so that neither the items nor the regions average to the same."""
        blocks = noise(BATCH, 3, *(-(-length // 8) for length in self.size), seed=self.seed).repeat(8, 2).repeat(8, 3)
        return blocks[..., : self.size[0], : self.size[1]] + noise(BATCH, 3, *self.size, seed=self.seed)

    def outputs(self, image):
        """What the Keras model and the plugins compute, by name."""
        outputs = self.network(Keras(image))
        return {x.name: x.value.astype(np.int32 if x.name == "NMS_1" else np.float32) for x in outputs}

    def save(self, path):
        """Returns the feed."""
        net = Keras(self.image, self.bias_shape)
        net.file.save(path, [x.name for x in self.network(net) if x.name != "NMS_1"])
        return {net.input_name: net.image}


EXPORTS = {
    "detectnet_v2": Export(plain_networks.detectnet_v2, (32, 48)),
    "detectnet_v2_bias": Export(plain_networks.detectnet_v2, (32, 48), bias_shape=(-1, 1, 1, 1)),
    "resnet": Export(plain_networks.resnet_classifier, (32, 60)),
    "mobilenet": Export(plain_networks.mobilenet_classifier, (16, 24)),
    "efficientnet": Export(plain_networks.efficientnet_classifier, (16, 24)),
    "darknet": Export(plain_networks.darknet_classifier, (16, 24)),
    "multitask": Export(plain_networks.multitask_classifier, (16, 24)),
    "ssd": Export(single_shot.ssd, (24, 32)),
    "dssd": Export(single_shot.dssd, (20, 32)),
    "retinanet": Export(single_shot.retinanet, (24, 32)),
    "faster_rcnn_resnet": Export(two_stage.faster_rcnn_resnet, (64, 96), seed=2),
    "faster_rcnn_bias": Export(two_stage.faster_rcnn_resnet, (64, 96), seed=2, bias_shape=(-1, 1, 1, 1)),
    "faster_rcnn_vgg": Export(two_stage.faster_rcnn_vgg, (64, 96)),
    "faster_rcnn_efficientnet": Export(two_stage.faster_rcnn_efficientnet, (64, 96), seed=2),
    "mask_rcnn": Export(two_stage.mask_rcnn, (64, 128)),
}
each_export = pytest.mark.parametrize("name", EXPORTS)


def convert_and_run(path, feed):
    """With the `registerInput` call of every TAO deployment. Returns the conversion, and its outputs by name."""
    calls = {name: image.shape[1:] for name, image in feed.items()}
    conversion = uffmig.convert(path, path.with_suffix(".onnx"), uff_inputs=calls)
    names = [entry.name for entry in conversion.outputs]
    return conversion, dict(zip(names, run_onnx(conversion.path, feed), strict=True))


def assert_close(got, expected, tolerance):
    """Of each output's peak. Each column of detections has its own, so that pixels do not hide scores."""
    assert got.keys() == expected.keys()
    for name, theirs in expected.items():
        assert got[name].size == theirs.size
        columns = theirs.shape[-1] if name in ("NMS", "generate_detections") else 1
        mine, theirs = got[name].reshape(-1, columns), theirs.reshape(-1, columns)
        for at in range(columns):
            allowed = tolerance * np.abs(theirs[:, at]).max()
            np.testing.assert_allclose(mine[:, at], theirs[:, at], rtol=0, atol=allowed, err_msg=f"{name}, column {at}")
