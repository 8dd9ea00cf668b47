"""Collect nodes in any order, and store them in that of NVIDIA's converter.

The order matters: the parser changes a tensor's layout for all readers that come later.
"""

from tests.support.uff_files import UffFile


class ConvertedFile:
    def __init__(self):
        self._nodes, self._constants = {}, {}

    def node(self, name, operation, *inputs, **fields):
        assert name not in self._nodes, name
        self._nodes[name] = (operation, inputs, fields)
        return name

    def const(self, name, array, dtype):
        """A layer that is called twice gives its weights twice."""
        self._constants[name] = (array, dtype)
        return name

    def save(self, path, outputs):
        """The converter walks back from the last output, and takes a node's last input first."""
        file, pending, written = UffFile(), list(outputs), set()
        for extension in ("tensorflow_extension", "custom"):
            file.meta.descriptors.add(id=extension, version=1)
        while pending:
            name = pending.pop()
            if name in written:
                continue
            written.add(name)
            if name in self._constants:
                file.const(name, *self._constants[name])
                continue
            operation, inputs, fields = self._nodes[name]
            file.node(name, operation, *inputs, **fields)
            pending += inputs
        return file.save(path, *outputs)
