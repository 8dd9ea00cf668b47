"""Which release's trtexec takes which flag, by samples/common/sampleOptions.cpp at each tag of NVIDIA/TensorRT."""

from __future__ import annotations

import re
from collections.abc import Iterable

from uffmig.core.targets import Target, Version

ALWAYS_TYPED = (11, 0)  # from here on, the ONNX file alone states the precision

# The old spelling, the release that has the new one, and that.
_RENAMED: tuple[tuple[str, Version, str], ...] = (
    ("--dumpLayerTime", (7, 0), "--dumpProfile"),
    ("--nvtxMode=default", (8, 2), "--profilingVerbosity=layer_names_only"),
    ("--nvtxMode=verbose", (8, 2), "--profilingVerbosity=detailed"),
    ("--nvtxMode=none", (8, 2), "--profilingVerbosity=none"),
    ("--workspace=", (8, 4), "--memPoolSize=workspace:"),
    ("--buildOnly", (8, 6), "--skipInference"),
    ("--plugins=", (8, 6), "--staticPlugins="),
    ("--streams=", (8, 6), "--infStreams="),
    ("--heuristic", (8, 6), "--builderOptimizationLevel=2"),
)
_ADDED: dict[Version, str] = {
    (7, 2): "dumpRefit noDataTransfers refit separateProfileRun tacticSources",
    (8, 0): "explicitPrecision sparsity timeDeserialize timeRefit timingCacheFile",
    (8, 2): "consistency directIO dumpLayerInfo exportLayerInfo idleTime precisionConstraints profilingVerbosity "
    "restricted useManagedMemory",
    (8, 4): "layerOutputTypes layerPrecisions memPoolSize",
    (8, 5): "heuristic persistentCacheRatio preview",
    (8, 6): "buildDLAStandalone builderOptimizationLevel dumpRawBindingsToFile dynamicPlugins excludeLeanRuntime fp8 "
    "hardwareCompatibilityLevel ignoreParsedPluginLibs layerDeviceTypes leanDLLPath maxAuxStreams "
    "setPluginsToSerialize tempdir tempfileControls useRuntime vc versionCompatible",
}
_REMOVED: dict[Version, str] = {
    (7, 0): "explicitBatch minTiming",  # they stayed until 10, but an ONNX model needs neither
    (10, 0): "explicitPrecision",
    (10, 4): "consistency",  # back in 10.13, for safety runtimes
    ALWAYS_TYPED: "best fp16 fp8 int8 layerOutputTypes layerPrecisions maxShapesCalib minShapesCalib optShapesCalib "
    "precisionConstraints restricted",
}
# For a flag that takes a list: the release that refuses some of its items, and those.
_REMOVED_ITEMS: dict[str, tuple[Version, str]] = {
    "--preview": ((10, 0), r"[+-]\w+0805"),
    "--tacticSources": ((11, 0), r"(?i)[+-](cublas|cublas_lt|cudnn)"),
}
_FORMATS = ("--inputIOFormats", "--outputIOFormats")
_NOT_ON_RTX = ("--noTF32", "--useDLACore", "--allowGPUFallback", "--buildDLAStandalone", "--layerDeviceTypes")


def flags_for(flags: Iterable[str], target: Target) -> list[str]:
    return list(dict.fromkeys(filter(None, (_spelled(flag, target) for flag in flags))))


def remarks_on(flags: Iterable[str], target: Target) -> list[str]:
    """A sentence for each flag that `flags_for` changes."""
    remarks = []
    for flag in flags:
        new = _spelled(flag, target)
        if not new:
            remarks.append(f"{flag} is left out: it has no use on {target.label}.")
        elif new != flag:
            remarks.append(f"{flag} becomes {new} for {target.label}.")
            if flag.startswith(_FORMATS):
                remarks[-1] += " The bindings have the types that the ONNX model gives them: check your buffers."
    return remarks


def _spelled(flag: str, target: Target) -> str | None:
    for old, since, new in _RENAMED:
        wrong, right = (new, old) if target.is_before(since) else (old, new)
        if flag == wrong:
            flag = right
        elif wrong.endswith(("=", ":")) and flag.startswith(wrong) and not (right == "--workspace=" and "," in flag):
            flag = right + flag.removeprefix(wrong)
    name, _, value = flag.partition("=")
    if _is_missing(name, target):
        return None
    if name in _FORMATS and not target.is_before(ALWAYS_TYPED):
        return re.sub(r"\w+:", "", flag)
    if name in _REMOVED_ITEMS and not target.is_before(_REMOVED_ITEMS[name][0]):
        items = [item for item in value.split(",") if not re.fullmatch(_REMOVED_ITEMS[name][1], item)]
        return f"{name}={','.join(items)}" if items else None
    return flag


def _is_missing(name: str, target: Target) -> bool:
    word = name.removeprefix("--")
    is_too_new = any(word in names.split() for version, names in _ADDED.items() if target.is_before(version))
    is_gone = any(word in names.split() for version, names in _REMOVED.items() if not target.is_before(version))
    return is_too_new or is_gone or (target.version is None and name in _NOT_ON_RTX)
