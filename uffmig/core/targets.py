"""The TensorRT releases that `--target` can name."""

from __future__ import annotations

import re
from dataclasses import dataclass

from uffmig.core.errors import InputError

Version = tuple[int, int]

RELEASES: tuple[Version, ...] = (
    *((7, 1), (7, 2), (8, 0), (8, 2), (8, 4), (8, 5), (8, 6)),
    *((10, minor) for minor in range(17)),
    *((11, 0), (11, 1)),
)
# The longest prefix counts: 4.6 shipped TensorRT 8.0, and its updates 8.2.
JETPACKS: dict[str, Version] = {
    **dict.fromkeys(("4.4", "4.5"), (7, 1)),
    "4.6": (8, 0),
    **{f"4.6.{update}": (8, 2) for update in range(1, 7)},
    "5.0": (8, 4),
    "5.1": (8, 5),
    "6.0": (8, 6),
    **dict.fromkeys(("6.1", "6.2"), (10, 3)),
    **dict.fromkeys(("7.0", "7.1"), (10, 13)),
}
# TensorRT's own plugins that not every release registers: the first that does, and the first that no longer does.
PLUGIN_RELEASES: dict[str, tuple[Version, Version | None]] = {
    **dict.fromkeys(("DetectionLayer_TRT", "ProposalLayer_TRT"), ((0, 0), None)),
    **dict.fromkeys(("GenerateDetection_TRT", "MultilevelProposeROI_TRT"), ((7, 1), None)),
    "GridAnchorRect_TRT": ((7, 2), None),
    **dict.fromkeys(("BatchTilePlugin_TRT", "BatchedNMSDynamic_TRT"), ((7, 2), (11, 0))),
    **dict.fromkeys(("CropAndResizeDynamic", "EfficientNMS_TRT"), ((8, 0), None)),
    **dict.fromkeys(("EfficientNMS_ONNX_TRT", "NMSDynamic_TRT", "ProposalDynamic"), ((8, 0), (11, 0))),
    "MultiscaleDeformableAttnPlugin_TRT": ((8, 4), None),
    "ROIAlign_TRT": ((8, 5), None),
    **dict.fromkeys(("BatchedNMS_TRT", "CropAndResize", "NMS_TRT", "Normalize_TRT"), ((0, 0), (11, 0))),
    **dict.fromkeys(("Proposal", "SpecialSlice_TRT"), ((0, 0), (11, 0))),
}
_OLDEST_BY_DEFAULT = (8, 6)
_CHOICES = "7.1, 7.2, 8.0, 8.2, 8.4, 8.5, 8.6, 10.0 to 10.16, 11, rtx, or a JetPack release such as jetpack-5.1.2"


@dataclass(frozen=True)
class Target:
    """The TensorRT that must accept a model. Limits only fall with time, so the oldest release decides."""

    label: str
    version: Version | None  # None for TensorRT-RTX alone
    includes_rtx: bool = False
    is_default: bool = False

    def is_before(self, version: Version) -> bool:
        return self.version is not None and self.version < version

    def has_plugin(self, op: str) -> bool:
        """One of PLUGIN_RELEASES. For the default target, whether its oldest release has it."""
        first, gone = PLUGIN_RELEASES[op]
        return self.version is not None and not self.is_before(first) and (gone is None or self.is_before(gone))

    def includes(self, is_rtx: bool, version: tuple[int, ...]) -> bool:
        """Whether that TensorRT can judge a model for this target."""
        if is_rtx:
            return self.includes_rtx
        return version == self.version or (self.is_default and version >= _OLDEST_BY_DEFAULT)


ANY = Target("any TensorRT from 8.6 on", _OLDEST_BY_DEFAULT, includes_rtx=True, is_default=True)
RTX = Target("TensorRT-RTX", None, includes_rtx=True)


def release(version: Version) -> Target:
    return Target(f"TensorRT {version[0]}.{version[1]}", version)


def older_target(version: tuple[int, ...]) -> str | None:
    """What `--target` must say for a TensorRT that the default leaves out."""
    if version >= _OLDEST_BY_DEFAULT:
        return None
    major, minor = max((each for each in RELEASES if each <= version), default=RELEASES[0])
    return f"{major}.{minor}"


def parse_target(text: str | None) -> Target:
    """`8.6`, `8.6.1.6`, `11`, `rtx`, `jetpack-5.1.2`, `JetPack 6.1` or `jp4.6`."""
    if text is None:
        return ANY
    name = re.sub(r"^(tensorrt|trt)[ _-]?", "", str(text).strip().lower())
    if name == "rtx":
        return RTX
    if found := re.fullmatch(r"(?:jetpack|jp)[ _-]?(\d(?:\.\d){0,2})", name):
        number = found[1] if "." in found[1] else f"{found[1]}.0"
        if version := JETPACKS.get(number) or JETPACKS.get(number[:3]):
            return Target(f"{release(version).label} (JetPack {number})", version)
        raise InputError(
            f"--target knows no JetPack {number}. Give its TensorRT's version, which `dpkg -l tensorrt` shows there."
        )
    found = re.fullmatch(r"(\d{1,2})(?:\.(\d{1,2})(?:\.\d+)*)?", name)
    if found and (found[2] or int(found[1]) >= 10):
        version = (int(found[1]), int(found[2] or 0))
        if version in RELEASES or version[0] == RELEASES[-1][0]:
            return release(version)
    raise InputError(f"--target takes {_CHOICES}; not {text}.")
