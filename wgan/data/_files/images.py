"""Image files in a folder or a zip archive."""

import functools
import hashlib
import io
import math
import warnings
from collections.abc import Sequence, Set
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from wgan._runtime import WganError, first_line, notify
from wgan.data._base import Array, Indices
from wgan.data._files.folders import FileSet
from wgan.data._files.tiff import as_stack, contents, open_alone

MAX_PIXELS = 80_000_000
# Pillow knows these by name alone, or hands them to another program.
_UNDECODED = {"BUFR", "EPS", "GRIB", "HDF5", "IPTC", "MPEG", "WMF"}
_USUAL = {
    "JPEG",
    "PNG",
    "BMP",
    "GIF",
    "TIFF",
    "WEBP",
    "PPM",
    "AVIF",
}  # Some others have no signature.
_GREY_MODES = {"1", "L", "LA"}
Range = tuple[float, float]
UNIT, SIGNED, BYTE, WORD = (0, 1), (-1, 1), (0, 255), (0, 65535)


def picture_formats() -> dict[str, str]:
    """Pillow's name for each suffix that it reads."""
    known = Image.registered_extensions().items()
    return {suffix: name for suffix, name in known if name in Image.OPEN.keys() - _UNDECODED}


def open_picture(content: bytes) -> Image.Image:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The limit below is stricter than Pillow's.
        image = Image.open(io.BytesIO(content), formats=_tried_formats())
    if image.width * image.height > MAX_PIXELS:
        raise Image.DecompressionBombError(f"it has over {MAX_PIXELS:,} pixels")
    return image


@functools.cache
def _tried_formats() -> list[str]:
    return sorted(set(picture_formats().values()), key=lambda name: (name not in _USUAL, name))


def fit_image(image: Image.Image, shape: tuple[int, int, int]) -> Array:
    """Scale and centre-crop to (height, width, channels). Transparency is laid on white."""
    height, width, channels = shape
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("L" if channels == 1 else "RGB")
    if image.size != (width, height):
        image = ImageOps.fit(image, (width, height), Image.Resampling.LANCZOS)
    return np.asarray(image).reshape(shape)


class ImageFiles(FileSet):
    """Lists the images and reads their headers; decodes them when indexed.

    Each page of a TIFF file is an image, so a name may repeat in `names`.
    """

    shape: tuple[int, int, int]  # Set before decoding.
    kinships: Array | None = None  # An image stands in only for one with the same number here.

    def __init__(self, path: Path, stretch: bool) -> None:
        super().__init__(path, self._suffixes())
        self.listed, self.names, self.pages = len(self.names), [], list[int]()
        self.damaged: dict[str, str] = {}
        self.sizes: set[tuple[int, int]] = set()
        self.colour = False
        self._digest = hashlib.sha256()
        self._animated: list[str] = []
        self._extremes: dict[Range, list[Range]] = {WORD: [], UNIT: []}  # By the usual range.
        self._opened = functools.lru_cache(1)(self._open)  # A stack's pages come in a row.
        for name, size in self.file_sizes:
            self._inspect(name, size)
        self.check_damage()
        self.stretched = self._own_range() if stretch else None
        if self._animated:
            notify(f"Animations, such as {path / self._animated[0]}, count as their first frame.")

    def _suffixes(self) -> Set[str]:
        return picture_formats().keys()

    def _open_tiff(self, content: io.BytesIO) -> Any:
        return open_alone(content)

    def _own_range(self) -> Range | None:
        found = {
            usual: (min(low for low, _ in extremes), max(high for _, high in extremes))
            for usual, extremes in self._extremes.items()
            if extremes
        }
        if all(suits(first_around(own, [usual]), own) for usual, own in found.items()):
            return None
        lows, highs = zip(*found.values(), strict=True)
        return (min(lows), max(highs)) if min(lows) < max(highs) else None

    def _inspect(self, name: str, size: int) -> None:
        try:
            content = self.read(name)
            self._digest.update(str(size).encode() + self._identifying(content))
            image = self._decoded(content, name)
        except Image.DecompressionBombError:
            raise WganError(
                f"{self.path / name} is over the limit of {MAX_PIXELS:,} pixels. Scale it down."
            ) from None
        except ModuleNotFoundError:
            raise
        except Exception as error:
            self._set_aside(name, error)
            return
        if isinstance(image, np.ndarray):
            pages, sides, colour = (
                self._pages_used(len(image)),
                image.shape[1:3],
                image.shape[3] > 2,
            )
            self._measure(image)
        else:
            pages, sides, colour = 1, image.size[::-1], image.mode not in _GREY_MODES
            # A camera's JPEG file may hold a preview as its second frame.
            if getattr(image, "is_animated", False) and image.format not in ("MPO", "TIFF"):
                self._animated.append(name)
        self.names += [name] * pages
        self.pages += range(pages)
        self.sizes.add((sides[0], sides[1]))
        self.colour |= colour

    def _identifying(self, content: bytes) -> bytes:
        return content

    def _pages_used(self, count: int) -> int:
        return count

    def _measure(self, planes: Array) -> None:
        lowest, highest = float(planes.min()), float(planes.max())
        if planes.dtype != np.uint8 and math.isfinite(lowest + highest):  # Others are set aside.
            self._extremes[_usual_range(planes)].append((lowest, highest))

    def _set_aside(self, name: str, error: Exception) -> None:
        unknown = isinstance(error, Image.UnidentifiedImageError)
        reason = "it is not an image" if unknown else first_line(error)
        if name not in self.damaged and len(self.damaged) < self.listed // 100:
            notify(f"{self.path / name} is left out: {reason}.")
        self.damaged[name] = reason

    def check_damage(self) -> None:
        """A stray bad file is left out; more than 1% point to a real problem."""
        if len(self.damaged) > self.listed // 100:
            name, reason = next(iter(self.damaged.items()))
            raise WganError(
                f"{len(self.damaged)} of {self.listed} images cannot be read, such as "
                f"{self.path / name}: {reason}. Remove or mend them."
            )

    def _open(self, name: str) -> Image.Image | Array:
        return self._decoded(self.read(name), name)

    def _decoded(self, content: bytes, name: str) -> Image.Image | Array:
        """Pillow's view of a plain image; (pages, height, width, channels) of any other."""
        if content[:2] in (b"II", b"MM"):
            with self._open_tiff(io.BytesIO(content)) as tiff:
                if not _is_plain(tiff):
                    planes = as_stack(contents(tiff, self.path / name, as_brightness=True).planes)
                    return planes.astype(np.uint8) * 255 if planes.dtype == bool else planes
        image = open_picture(content)
        if image.mode.startswith(("I", "F")):
            return np.asarray(image)[None, ..., None]
        return deep_colours(content)[None] if has_deep_colours(image) else image

    def decode(self, index: int) -> Array | None:
        name = self.names[index]
        try:
            image = self._opened(name) if self.pages[index] else self._open(name)
            if isinstance(image, np.ndarray):
                return fit_image(self._in_bytes(image[self.pages[index]]), self.shape)
            side = 2 * max(self.shape)
            image.draft(None, (side, side))  # Large JPEGs decode much faster at a reduced size.
            return fit_image(ImageOps.exif_transpose(image), self.shape)
        except Exception as error:
            self._set_aside(name, error)
            self.check_damage()
            return None

    def _in_bytes(self, pixels: Array) -> Image.Image:
        if np.ma.is_masked(pixels) or not np.isfinite(pixels).all():
            raise ValueError("it has pixels that are missing, NaN or infinite; use data=fields")
        if pixels.dtype != np.uint8:
            usual = _usual_range(pixels)
            if not self.stretched and not first_around((pixels.min(), pixels.max()), [usual]):
                raise ValueError(f"its values lie outside 0 to {usual[1]}")
            is_alpha = np.arange(pixels.shape[2]) == {2: 1, 4: 3}.get(pixels.shape[2], -1)
            colours = as_bytes(pixels, *(self.stretched or usual))
            pixels = np.where(is_alpha, as_bytes(pixels, *usual), colours)
        return Image.fromarray(np.asarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels))

    def decode_all(self) -> Array:
        """Every sound image; `names` then lists just those."""
        images, sound = np.empty((len(self), *self.shape), np.uint8), list[int]()
        for index in range(len(self)):
            if (image := self.decode(index)) is not None:
                images[len(sound)] = image
                sound.append(index)
        self.names, self.pages = [self.names[i] for i in sound], [self.pages[i] for i in sound]
        return images[: len(sound)]

    def fingerprint(self) -> str:
        return self._digest.hexdigest()

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, indices: Indices) -> Array:
        return np.stack([self._sound_like(index) for index in indices])

    def _sound_like(self, index: int) -> Array:
        """Damage past the header shows only now. Another stands in, so batches keep their size."""
        if (image := self.decode(index)) is not None:
            return image
        kinships = np.zeros(len(self)) if self.kinships is None else self.kinships
        for other in np.flatnonzero(kinships == kinships[index]).tolist():
            if (image := self.decode(other)) is not None:
                return image
        raise WganError(f"{self.path / self.names[index]} cannot be read. Remove or mend it.")


def _usual_range(pixels: Array) -> Range:
    return UNIT if pixels.dtype.kind == "f" else WORD


def has_deep_colours(image: Image.Image) -> bool:
    """Pillow would keep only 8 bits of those."""
    return image.format == "PNG" and ";16" in str(getattr(image, "tile", ""))


def deep_colours(content: bytes) -> Array:
    import imagecodecs

    return np.asarray(imagecodecs.png_decode(content))


def _is_plain(tiff: Any) -> bool:
    """One picture of bytes, whose palette, inks or orientation Pillow knows how to show."""
    series = tiff.series[0]
    one_page = len(tiff.series) == 1 and series.shape == series.keyframe.shape
    if math.prod(series.keyframe.shaped[1:4]) > MAX_PIXELS:
        raise Image.DecompressionBombError
    return bool(one_page and series.keyframe.bitspersample <= 8)


def first_around(extremes: Range, ranges: Sequence[Range], slack: float = 0.0) -> Range | None:
    """The first of `ranges` that holds the `extremes`, once widened by the share `slack`."""
    for black, white in ranges:
        margin = 1e-3 + slack * (white - black)
        if black - margin <= extremes[0] and extremes[1] <= white + margin:
            return black, white
    return None


def suits(usual: Range | None, extremes: Range) -> bool:
    """Whether a usual range leaves the images at least a quarter of the grey levels."""
    span = extremes[1] - extremes[0]
    return usual is not None and (span == 0 or 4 * span >= usual[1] - usual[0])


def as_bytes(pixels: Array, black: float, white: float) -> Array:
    scaled = (pixels.astype(np.float64) - black) * (255 / (white - black))
    return scaled.round().clip(0, 255).astype(np.uint8)
