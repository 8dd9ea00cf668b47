"""One block of each of TAO's backbones, from `core/templates/`. All but the stems also run on regions."""


def resnet_stem(net, x):
    x = net.relu(net.batch_norm("bn_conv1", net.conv("conv1", x, 6, (7, 7), 2)))
    return net.pool("max_pooling2d_1", x, "max", (3, 3), 2, padding=(1, 1))


def conv_block(net, name, x, filters, stride=1):
    return net.batch_norm(f"{name}_bn", net.conv(name, x, filters, (3, 3), stride, bias=False, gain=1.4))


def residual_block(net, name, x, filters, stride):
    shortcut = net.batch_norm(f"{name}_bn_shortcut", net.conv(f"{name}_conv_shortcut", x, filters, stride=stride))
    y = conv_block(net, f"{name}_conv_1", x, filters, stride)
    return net.relu(net.binary(f"{name}_add/add", "add", y, shortcut))


def separable_block(net, name, x, filters, stride):
    x = net.batch_norm(f"{name}_dw_bn", net.depthwise(f"{name}_dw", x, (3, 3), stride, padding=(1, 1)))
    x = net.conv(f"{name}_pw", net.activation(x, "relu6"), filters, padding=(), bias=False, gain=4.0)
    return net.activation(net.batch_norm(f"{name}_pw_bn", x), "relu6")


def efficient_block(net, name, x):
    """A depthwise layer with squeeze and excitation, and a shortcut."""
    y = net.swish(f"{name}_activation", net.batch_norm(f"{name}_bn", net.depthwise(f"{name}_dw", x, (3, 3), 1, "same")))
    if y.value.ndim == 5:  # Mean cannot take regions, so they join the channels
        _, regions, _, height, width = y.value.shape
        merged = net.reshape(f"{name}_pre_pool_reshape/Reshape", y, -1, height, width)
        means = net.global_average(f"{name}_se_squeeze", merged)
        gate = net.reshape(f"{name}_post_pool_reshape/Reshape", means, regions, -1, 1, 1)
    else:
        gate = net.reshape(f"{name}_se_reshape/Reshape", net.global_average(f"{name}_se_squeeze", y), -1, 1, 1)
    gate = net.activation(net.conv(f"{name}_se_expand", gate, y.channels, gain=3.0), "sigmoid")
    return net.binary(f"{name}_add/add", "add", net.binary(f"{name}_se_excite/mul", "mul", y, gate), x)


def pooled(net, name, x):
    return net.pool(name, x, "avg", x.value.shape[-2:])
