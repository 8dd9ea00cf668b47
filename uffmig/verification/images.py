"""The user's images: as inputs, and with the detections drawn on them."""

from __future__ import annotations

import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from uffmig.errors import InputError
from uffmig.files import atomic, read_bytes
from uffmig.graph import Array
from uffmig.results import Binding
from uffmig.verification.samples import Samples, batched_run_size

Scaling = tuple[Array | float, Array | float]  # a factor for pixels of 0 to 255, and then a term

CENTRED: Scaling = (2 / 255, -1.0)
USUAL_SCALINGS: tuple[Scaling, ...] = ((1 / 255, 0.0), CENTRED, (1.0, 0.0))
_SUFFIXES = (".bmp", ".jpeg", ".jpg", ".png", ".ppm", ".webp")
_MOST_IMAGES = 64
_THUMBNAIL = 480  # pixels
DRAWN_FROM = 0.3  # score: exports keep a hundred boxes, however unlikely
_COLOURS = ("red", "lime", "cyan", "yellow", "magenta", "orange", "white")


@dataclass(frozen=True)
class Pictures:
    paths: list[Path]
    passed_over: int
    is_bgr: bool = False

    @classmethod
    def find(cls, given: Sequence[Path], is_bgr: bool = False) -> Pictures:
        paths = []
        for path in given:
            paths += sorted(p for p in path.iterdir() if p.suffix.lower() in _SUFFIXES) if path.is_dir() else [path]
        if not paths:
            raise InputError(f"--images found no image in {given[0]}. Give files, or a folder of JPEG or PNG files.")
        return cls(paths[:_MOST_IMAGES], max(len(paths) - _MOST_IMAGES, 0), is_bgr)

    def samples(self, inputs: Sequence[Binding], max_batch: int, scalings: Sequence[Scaling]) -> list[Samples]:
        """One candidate for each scaling. Its first runs are the images, one by one."""
        entry, shape = inputs[0], inputs[0].shape or ()
        sizes = [size for size in shape[1:] if isinstance(size, int)]
        is_free = bool(shape) and isinstance(shape[0], str)
        if len(inputs) != 1 or len(sizes) != 3 or not (is_free or shape[0] == 1) or {1, 3}.isdisjoint(sizes[::2]):
            found = ", ".join(f"{each.name} {each.shape}" for each in inputs)
            raise InputError(f"--images needs one input of 1 or 3 channels, and the model has {found}. Use --inputs.")
        is_planar = sizes[2] not in (1, 3)
        height, width, channels = (*sizes[1:], sizes[0]) if is_planar else sizes
        mode = "RGB" if channels == 3 else "L"
        resized = [_open(path).convert(mode).resize((width, height), Image.Resampling.BILINEAR) for path in self.paths]
        pixels = np.array(resized).reshape(-1, height, width, channels)[..., :: -1 if self.is_bgr else 1]
        if len(pixels) == 1:  # it takes two runs to show that the outputs respond
            pixels = np.concatenate([pixels, pixels[:, :, ::-1]])
        runs = [[at] for at in range(len(pixels))]
        if is_free:
            runs.append([at % len(pixels) for at in range(batched_run_size(max_batch))])
        candidates = []
        for scale, offset in scalings if np.dtype(entry.dtype).kind == "f" else [(1.0, 0.0)]:
            if max(np.size(scale), np.size(offset)) > channels:
                raise InputError(f"{entry.name} has one channel. Give --scale and --offset one number each.")
            values = (pixels * scale + offset).astype(entry.dtype)
            values = values.transpose(0, 3, 1, 2) if is_planar else values
            span = f"[{np.min(offset):.4g}, {np.max(255 * scale + offset):.4g}]"
            count = f"the first {len(self.paths)}" if self.passed_over else str(len(self.paths))
            feeds = [{entry.name: np.ascontiguousarray(values[run])} for run in runs]
            candidates.append(
                Samples(feeds, f"{count} of your images, {'as BGR, ' if self.is_bgr else ''}scaled to {span}")
            )
        return candidates

    def drawings(self, folder: Path) -> list[Path]:
        """Numbered, since images from different folders may share a name."""
        return [folder / "detections" / f"{at + 1:02}-{path.stem}.png" for at, path in enumerate(self.paths)]

    def draw(self, folder: Path, detections: Sequence[Array]) -> None:
        """Rows are class, score and a box in [0, 1], x first."""
        for source, destination, rows in zip(self.paths, self.drawings(folder), detections, strict=False):
            image = _open(source)
            pen = ImageDraw.Draw(image)
            for label, score, *box in rows[np.isfinite(rows).all(1) & (rows[:, 1] >= DRAWN_FROM)][::-1]:
                near, far = np.sort(np.reshape(box, (2, 2)) * np.subtract(image.size, 1), axis=0).tolist()
                colour = _COLOURS[int(label) % len(_COLOURS)]
                pen.rectangle([*near, *far], outline=colour, width=max(1, min(image.size) // 200))
                pen.text((near[0] + 4, near[1] + 2), f"{label:.0f}: {score:.2f}", fill=colour)
            with atomic(destination) as scratch:
                image.save(scratch, "PNG")


def thumbnail(path: Path) -> tuple[bytes, tuple[int, int]]:
    """A small JPEG file, and its size."""
    image = _open(path)
    image.thumbnail((_THUMBNAIL, _THUMBNAIL))
    image.save(stream := io.BytesIO(), "JPEG", quality=80)
    return stream.getvalue(), image.size


def _open(path: Path) -> Image.Image:
    try:
        image = Image.open(io.BytesIO(read_bytes(path)))
        return (ImageOps.exif_transpose(image) or image).convert("RGB")
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} is not an image that can be read. Leave it out of --images.") from error
