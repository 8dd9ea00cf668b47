"""The user's images: as inputs, and with the detections drawn on them."""

from __future__ import annotations

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from uffmig.core.errors import InputError
from uffmig.core.files import atomic, read_bytes
from uffmig.core.limits import MAX_DRAWN_ELEMENTS, check_fill
from uffmig.core.results import Binding
from uffmig.core.tensors import Array
from uffmig.runtimes.samples import LEAST_ITEMS, Samples, batch_remark, batched_run_size

Scaling = tuple[Array | float, Array | float]  # a factor for pixels of 0 to 255, and then a term

CENTRED: Scaling = (2 / 255, -1.0)
USUAL_SCALINGS: tuple[Scaling, ...] = ((1 / 255, 0.0), CENTRED, (1.0, 0.0))
_SUFFIXES = (".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".pbm", ".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp")
_DEEP_STEPS = 257  # of a 16-bit pixel, to one of an 8-bit pixel
_MOST_IMAGES = 64
_THUMBNAIL = 480  # pixels
DRAWN_FROM = 0.3  # score: exports keep a hundred boxes, however unlikely
_COLOURS = ("red", "lime", "cyan", "yellow", "magenta", "orange", "white")


@dataclass(frozen=True)
class Pictures:
    paths: list[Path]
    passed_over: int
    is_bgr: bool
    scaling: Scaling | None  # if the user states one

    @classmethod
    def find(cls, given: Sequence[Path], is_bgr: bool, scaling: Scaling | None) -> Pictures:
        paths = []
        for path in given:
            paths += sorted(filter(_is_image, path.iterdir())) if path.is_dir() else [path]
        if not paths:
            raise InputError(
                f"--images found no image in {given[0]}, whose subfolders it does not search. "
                f"Give files, or a folder of {', '.join(_SUFFIXES)} files."
            )
        return cls(paths[:_MOST_IMAGES], max(len(paths) - _MOST_IMAGES, 0), is_bgr, scaling)

    def samples(self, inputs: Sequence[Binding], max_batch: int, scalings: Sequence[Scaling]) -> list[Samples]:
        """One set for each scaling that the model may want. Its first runs are the images, one by one."""
        if not inputs:
            raise InputError("The model has no inputs. Leave out --images.")
        entry, shape = inputs[0], inputs[0].shape or ()
        sizes = [size for size in shape[1:] if isinstance(size, int)]
        is_free = bool(shape) and isinstance(shape[0], str)
        if len(inputs) != 1 or len(sizes) != 3 or not (is_free or shape[0] == 1) or {1, 3}.isdisjoint(sizes[::2]):
            found = ", ".join(f"{each.name} {each.shape}" for each in inputs)
            raise InputError(f"--images needs one input of 1 or 3 channels, and the model has {found}. Use --inputs.")
        is_planar = sizes[2] not in (1, 3)
        height, width, channels = (*sizes[1:], sizes[0]) if is_planar else sizes
        check_fill(entry.name, shape, LEAST_ITEMS, math.prod(sizes))
        size = batched_run_size(max_batch, {entry.name: math.prod(sizes)}) if is_free else max_batch
        paths = self.paths[: max(MAX_DRAWN_ELEMENTS // math.prod(sizes), 1)]
        pixels = np.array([_pixels(path, (width, height), channels) for path in paths])
        if self.is_bgr:
            pixels = pixels[..., ::-1]
        if len(pixels) == 1:  # it takes two runs to show that the outputs respond
            pixels = np.concatenate([pixels, pixels[:, :, ::-1]])
        runs = [[at] for at in range(len(pixels))]
        if is_free:
            runs.append([at % len(pixels) for at in range(size)])
        is_whole = np.dtype(entry.dtype).kind != "f"
        if self.scaling:
            _require_scalable(entry, channels, *self.scaling)
            scalings = [self.scaling]
        elif is_whole:
            scalings = [(_DEEP_STEPS if entry.dtype == "uint16" else 1.0, 0.0)]
        count = f"the first {len(paths)}" if self.passed_over or paths != self.paths else str(len(paths))
        scaled = []
        for scale, offset in scalings:
            values = pixels * np.asarray(scale, np.float64) + offset
            values = (values.round() if is_whole else values).astype(entry.dtype)
            values = values.transpose(0, 3, 1, 2) if is_planar else values
            low, high = float(np.min(offset)), float(np.max(255 * scale + offset))
            feeds = [{entry.name: np.ascontiguousarray(values[run])} for run in runs]
            how = f"{'as BGR, ' if self.is_bgr else ''}scaled to [{low:.4g}, {high:.4g}]{batch_remark(size, max_batch)}"
            guessed = {entry.name: (low, high)} if len(scalings) > 1 else {}
            scaled.append(Samples(feeds, f"{count} of your images, {how}", guessed))
        return scaled

    def drawings(self, folder: Path) -> list[Path]:
        """Numbered, since images from different folders may share a name."""
        return [folder / "detections" / f"{at + 1:02}-{path.stem}.png" for at, path in enumerate(self.paths)]

    def draw(self, folder: Path, detections: Sequence[Array]) -> None:
        """Rows are class, score and a box in [0, 1], x first."""
        for source, destination, rows in zip(self.paths, self.drawings(folder), detections, strict=False):
            image = _open(source)
            pen = ImageDraw.Draw(image)
            for label, score, *box in worth_drawing(rows)[::-1]:
                near, far = np.sort(np.reshape(box, (2, 2)) * np.subtract(image.size, 1), axis=0).tolist()
                colour = _COLOURS[int(label) % len(_COLOURS)]
                pen.rectangle([*near, *far], outline=colour, width=max(1, min(image.size) // 200))
                pen.text((near[0] + 4, near[1] + 2), f"{label:.0f}: {score:.2f}", fill=colour)
            with atomic(destination) as scratch:
                image.save(scratch, "PNG")


def worth_drawing(rows: Array) -> Array:
    return np.asarray(rows[np.isfinite(rows).all(1) & (rows[:, 1] >= DRAWN_FROM)])


def thumbnail(path: Path) -> tuple[bytes, tuple[int, int]]:
    """A small JPEG file, and its size."""
    image = _open(path)
    image.thumbnail((_THUMBNAIL, _THUMBNAIL))
    stream = io.BytesIO()
    image.save(stream, "JPEG", quality=80)
    return stream.getvalue(), image.size


def _require_scalable(entry: Binding, channels: int, scale: Array | float, offset: Array | float) -> None:
    if max(np.size(scale), np.size(offset)) > channels:
        raise InputError(f"{entry.name} has one channel. Give --scale and --offset one number each.")
    levels = np.arange(256)[:, None] * scale + offset
    with np.errstate(all="ignore"):
        is_held = np.dtype(entry.dtype).kind == "f" or np.array_equal(levels.astype(entry.dtype), levels)
    if not is_held:
        raise InputError(f"{entry.name} is {entry.dtype}, which cannot hold what --scale and --offset make of a pixel.")


def _is_image(path: Path) -> bool:
    """Hidden files are none: macOS leaves a ._NAME.jpg beside each picture."""
    return path.suffix.lower() in _SUFFIXES and not path.name.startswith(".") and not path.is_dir()


def _pixels(path: Path, size: tuple[int, int], channels: int) -> Array:
    """Height, width and channels, from 0 to 255. An image of 16 bits keeps its finer steps as fractions."""
    image = _read(path)
    if image.mode != "F":
        image = image.convert("RGB" if channels == 3 else "L")
    pixels = np.atleast_3d(np.array(image.resize(size, Image.Resampling.BILINEAR)))
    return np.broadcast_to(pixels, (*pixels.shape[:2], channels))


def _open(path: Path) -> Image.Image:
    return _read(path).convert("RGB")


def _read(path: Path) -> Image.Image:
    """As RGB, or as floats from 0 to 255 if it is a grey image of 16 bits, which Pillow would clip."""
    try:
        image: Image.Image = Image.open(io.BytesIO(read_bytes(path)))
        image = ImageOps.exif_transpose(image) or image
        if not image.mode.startswith(("I", "F")):
            return image.convert("RGBA").convert("RGB")  # Pillow warns of a palette's transparency otherwise
        values = np.array(image)
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} is not an image that can be read. Leave it out of --images.") from error
    if values.dtype.kind == "f" or values.min() < 0 or values.max() > 255 * _DEEP_STEPS:
        raise InputError(f"{path} has pixels with no known range. Scale them as your application does, for --inputs.")
    return Image.fromarray((values / _DEEP_STEPS).astype(np.float32))
