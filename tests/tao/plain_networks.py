"""TAO's networks without plugins: DetectNet_v2 and the classifiers."""

from tests.tao.blocks import conv_block, efficient_block, pooled, residual_block, resnet_stem, separable_block

CLASSES = 5


def detectnet_v2(net):
    x = residual_block(net, "block_1a", resnet_stem(net, net.input("input_1")), 7, stride=2)
    return [net.activation(net.conv("output_cov", x, 3), "sigmoid"), net.conv("output_bbox", x, 3 * 4)]


def _predictions(net, name, x, classes=CLASSES):
    return net.softmax(f"{name}/Softmax", net.dense(name, x, classes))


def _dense_head(net, x, name="predictions", classes=CLASSES, prefix=""):
    return _predictions(net, name, net.flatten(f"{prefix}flatten/Reshape", pooled(net, f"{prefix}pool", x)), classes)


def resnet_classifier(net):
    """With `use_pooling`, a ResNet ends in an average over zeros at its borders."""
    x = residual_block(net, "block_1a", resnet_stem(net, net.input("input_1")), 7, stride=1)
    return [_dense_head(net, net.pool("average_pooling2d_1", x, "avg", (7, 7), 7, padding=(3, 3)))]


def mobilenet_classifier(net):
    x = net.activation(conv_block(net, "conv1", net.input("input_1"), 6, stride=2), "relu6")
    return [_dense_head(net, separable_block(net, "conv_1", x, 7, stride=2))]


def efficientnet_classifier(net):
    x = net.zero_padding("stem_conv_pad", net.input("input_1"), [(0, 1), (0, 1)])
    x = net.swish("stem_activation", net.batch_norm("stem_bn", net.conv("stem_conv", x, 6, (3, 3), 2, padding=())))
    return [_dense_head(net, efficient_block(net, "block1a", x))]


def darknet_classifier(net):
    """With the backbone's own head, a dense layer reads a Mean."""
    x = net.leaky_relu("conv1_lrelu", conv_block(net, "conv1", net.input("input_1"), 6, stride=2))
    return [_predictions(net, "predictions", net.global_average("avgpool", x))]


def multitask_classifier(net):
    x = resnet_stem(net, net.input("input_1"))
    tasks = {"colour": 4, "season": 3}
    branches = {task: net.relu(conv_block(net, f"multitask_{task}_conv1", x, 5)) for task in tasks}
    return [_dense_head(net, branches[task], task, classes, f"multitask_{task}_") for task, classes in tasks.items()]
