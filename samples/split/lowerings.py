"""What the plugin computes, for when the frozen graph is gone too."""

import uffmig


@uffmig.plugin("Split_TRT", outputs="num")
def split(op, x, *, axis, num):
    return op("Split", x, axis=axis, outputs=num)
