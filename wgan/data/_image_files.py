"""Image files in a folder or a zip archive."""

import hashlib
import io
import math
import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageFile, ImageOps

from wgan._runtime.errors import WganError, first_line, notify
from wgan.data._base import Array, Indices
from wgan.data._brightness import UNIT, WORD, Range, as_bytes, first_around, suits
from wgan.data._folders import FileSet

MAX_PIXELS = 80_000_000
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm"}
_DEEP_MODES = {"I", "I;16", "I;16B", "I;16L", "I;16N", "F"}
_GREY_MODES = {"1", "L", "LA", *_DEEP_MODES}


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

    With `stretch`, images of more than 8 bits are read once more, to find their range.
    """

    shape: tuple[int, int, int]  # Set before decoding.

    def __init__(self, path: Path, stretch: bool) -> None:
        super().__init__(path, _SUFFIXES)
        self.stretch, self.listed, self.names = stretch, len(self.names), []
        self.damaged: dict[str, str] = {}
        self.sizes: set[tuple[int, int]] = set()
        self.colour = False
        self._digest = hashlib.sha256()
        self._with_pages: list[str] = []
        self._extremes: dict[str, list[Range]] = {"whole": [], "float": [], "colour": []}
        for name, size in self.file_sizes:
            self._inspect(name, size)
        self.check_damage()
        self.stretched = self._own_range()
        if self._with_pages:
            notify(
                f"Only the first page or frame is read of {len(self._with_pages)} file(s), such as "
                f"{path / self._with_pages[0]}. To use all, save each as a file of its own."
            )

    def _own_range(self) -> Range | None:
        found = {
            depth: (min(low for low, _ in each), max(high for _, high in each))
            for depth, each in self._extremes.items()
            if each
        }
        if "colour" in found and not suits((0, 255), found.pop("colour")):
            raise WganError(
                f"The 16-bit colour images of {self.path} use little of their range, and only "
                "their upper 8 bits can be read. Scale them up, or save them as one npy file."
            )
        usual = {"whole": [WORD], "float": [UNIT]}
        if all(suits(first_around(each, usual[depth]), each) for depth, each in found.items()):
            return None
        lows, highs = zip(*found.values(), strict=True)
        return (min(lows), max(highs)) if min(lows) < max(highs) else None

    def _inspect(self, name: str, size: int) -> None:
        try:
            file = self.archive.open(name) if self.archive else (self.path / name).open("rb")
            with file, warnings.catch_warnings():
                warnings.simplefilter("ignore")  # The limit below is stricter than Pillow's.
                self._digest.update(str(size).encode() + file.read(16384))
                image = Image.open(file, formats=_FORMATS)
                if image.width * image.height > MAX_PIXELS:
                    raise Image.DecompressionBombError
                # A camera's JPEG file may hold a preview as its second frame.
                if getattr(image, "is_animated", False) and image.format != "MPO":
                    self._with_pages.append(name)
                if self.stretch:
                    self._measure(image)
        except Image.DecompressionBombError:
            raise WganError(
                f"{self.path / name} is over the limit of {MAX_PIXELS:,} pixels. Scale it down."
            ) from None
        except Exception as error:
            self._set_aside(name, error)
        else:
            self.names.append(name)
            self.sizes.add((image.height, image.width))
            self.colour |= image.mode not in _GREY_MODES

    def _measure(self, image: ImageFile.ImageFile) -> None:
        if image.mode in _DEEP_MODES:
            depth, pixels = "float" if image.mode == "F" else "whole", np.asarray(image)
        elif image.format in ("PNG", "TIFF") and ";16" in str(image.tile):
            depth, pixels = "colour", np.asarray(image.convert("RGB"))
        else:
            return
        lowest, highest = float(pixels.min()), float(pixels.max())
        if math.isfinite(lowest + highest):  # Decoding sets the others aside.
            self._extremes[depth].append((lowest, highest))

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

    def decode(self, name: str) -> Array | None:
        try:
            image = Image.open(io.BytesIO(self.read(name)), formats=_FORMATS)
            side = 2 * max(self.shape)
            image.draft(None, (side, side))  # Large JPEGs decode much faster at a reduced size.
            return fit_image(self._in_bytes(ImageOps.exif_transpose(image)), self.shape)
        except Exception as error:
            self._set_aside(name, error)
            self.check_damage()
            return None

    def _in_bytes(self, image: Image.Image) -> Image.Image:
        if image.mode not in _DEEP_MODES:
            return image
        pixels, usual = np.asarray(image), UNIT if image.mode == "F" else WORD
        if not np.isfinite(pixels).all():
            raise ValueError("it has pixels that are NaN or infinite")
        if not self.stretched and not first_around((pixels.min(), pixels.max()), [usual]):
            raise ValueError(f"its values lie outside 0 to {usual[1]}")
        return Image.fromarray(as_bytes(pixels, *(self.stretched or usual)))

    def decode_all(self) -> Array:
        """Every sound image; `names` then lists just those."""
        images = np.empty((len(self), *self.shape), np.uint8)
        sound: list[str] = []
        for name in self.names:
            if (image := self.decode(name)) is not None:
                images[len(sound)] = image
                sound.append(name)
        self.names = sound
        return images[: len(sound)]

    def fingerprint(self) -> str:
        return self._digest.hexdigest()

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, indices: Indices) -> Array:
        return np.stack([self._nearest_sound(index) for index in indices])

    def _nearest_sound(self, index: int) -> Array:
        # Damage past the header shows only now. A neighbour stands in, so batches keep their size.
        while (image := self.decode(self.names[index % len(self)])) is None:
            index += 1
        return image
