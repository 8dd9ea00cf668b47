"""Freeze four well-known networks with seeded weights. Needs TensorFlow."""

import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

CLASSES = 91
LEAST_CHANGE = 0.01  # of an output's range, between two inputs


def classifier(application, size):
    trunk = application(weights=None, include_top=False, input_shape=(size, size, 3), pooling="avg")
    head = keras.layers.Dense(1000)
    return keras.Model(trunk.input, [keras.activations.softmax(head(trunk.output))]), [head]


def ssd_mobilenet():
    """The Object Detection API's SSD on MobileNetV1, up to the offsets and logits of its 1917 priors."""
    trunk = keras.applications.MobileNet(weights=None, include_top=False, input_shape=(300, 300, 3))
    # Keras pads in front of its strided layers, which rounds sizes down. This gives SSD's 19 and 10.
    x, maps = trunk.input, []
    for layer in trunk.layers[1:]:
        if isinstance(layer, keras.layers.DepthwiseConv2D):
            x = keras.layers.DepthwiseConv2D(3, layer.strides, "same", use_bias=False)(x)
        elif not isinstance(layer, keras.layers.ZeroPadding2D):
            x = layer(x)
        if layer.name in ("conv_pw_11_relu", "conv_pw_13_relu"):
            maps.append(x)
    for filters in (512, 256, 256, 128):
        x = keras.layers.Conv2D(filters // 2, 1, activation="relu6")(x)
        x = keras.layers.Conv2D(filters, 3, 2, "same", activation="relu6")(x)
        maps.append(x)
    heads, outputs = [], []
    for width in (4, CLASSES):
        layers = [keras.layers.Conv2D((6 if at else 3) * width, 1) for at in range(len(maps))]
        flat = [keras.layers.Reshape((-1, width))(layer(x)) for layer, x in zip(layers, maps, strict=True)]
        outputs.append(keras.layers.Concatenate(1)(flat))
        heads += layers
    return keras.Model(trunk.input, outputs), heads


NETWORKS = {
    "ResNet-50": lambda: classifier(keras.applications.ResNet50, 224),
    "MobileNetV2": lambda: classifier(keras.applications.MobileNetV2, 224),
    "InceptionV3": lambda: classifier(keras.applications.InceptionV3, 299),
    "SSD-MobileNet": ssd_mobilenet,
}


def seed_weights(model, rng):
    """He's scaling carries the input through any depth. Keras's own initial weights lose it."""
    for layer in model.layers:
        for weight in layer.weights:
            noise = rng.standard_normal(weight.shape, np.float32)
            if weight.name == "kernel":
                inputs = weight.shape[:2] if isinstance(layer, keras.layers.DepthwiseConv2D) else weight.shape[:-1]
                weight.assign(noise * np.sqrt(2 / np.prod(inputs)))
            elif weight.name == "gamma" and layer.name.endswith("_3_bn"):  # ResNet's sums would outgrow float16
                weight.assign(0.01 * noise + 0.2)
            else:
                weight.assign(0.05 * noise + (weight.name in ("gamma", "moving_variance")))


def freeze(name, path):
    (model, heads), rng = NETWORKS[name](), np.random.default_rng(0)
    seed_weights(model, rng)
    images = rng.uniform(-1, 1, (2, *model.input.shape[1:])).astype(np.float32)
    images[1] = np.sort(images[1], axis=0)
    results = keras.Model(model.input, {head.name: head.output for head in heads})(images)
    for head in heads:
        head.kernel.assign(head.kernel / np.std(results[head.name]))  # so that softmax and sigmoid do not saturate

    def run(image):  # its results become Identity and Identity_1
        return tf.nest.flatten(model(image, training=False))

    for first, second in (result.numpy() for result in run(images)):
        if not abs(first - second).max() > LEAST_CHANGE * np.ptp(first):
            raise SystemExit(f"The outputs of {name} hardly depend on its input.")
    function = tf.function(run).get_concrete_function(tf.TensorSpec(model.input.shape, name="image"))
    path.write_bytes(convert_variables_to_constants_v2(function).graph.as_graph_def().SerializeToString())


if __name__ == "__main__":
    for argument in map(Path, sys.argv[1:]):
        freeze(argument.stem, argument)
