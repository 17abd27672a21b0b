"""Image files in a folder or a zip archive."""

import hashlib
import io
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image, ImageOps

from wgan._runtime.errors import WganError, first_line, notify, reading
from wgan.data._base import Array, Indices

MAX_PIXELS = 80_000_000
MAX_FILE_BYTES = 256 * 2**20
MAX_FILES = 5_000_000
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm"}
_GREY_MODES = {"1", "L", "LA", "I", "I;16", "I;16B", "F"}


def fit_image(image: Image.Image, shape: tuple[int, int, int]) -> Array:
    """Scale and centre-crop to (height, width, channels). Transparency is laid on white."""
    height, width, channels = shape
    if image.mode.startswith("I;16") or image.mode in ("I", "F"):
        pixels, top = np.asarray(image), 1 if image.mode == "F" else 65535
        if not 0 <= pixels.min() <= pixels.max() <= top:
            raise ValueError(f"its values lie outside 0 to {top}")
        image = Image.fromarray((pixels * (255 / top)).round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("L" if channels == 1 else "RGB")
    if image.size != (width, height):
        image = ImageOps.fit(image, (width, height), Image.Resampling.LANCZOS)
    return np.asarray(image).reshape(shape)


def _walk(folder: Path, visited: set[Path]) -> Iterator[Path]:
    """Every file below, also through linked folders, each of those once."""
    visited.add(folder.resolve())
    for entry in sorted(folder.iterdir()):
        if entry.is_file():
            yield entry
        elif entry.is_dir() and entry.resolve() not in visited:
            yield from _walk(entry, visited)


class ImageFiles:
    """Lists the images and reads their headers; decodes them when indexed."""

    shape: tuple[int, int, int]  # Set before decoding.

    def __init__(self, path: Path) -> None:
        self.path, self.archive = path, None
        self.damaged: dict[str, str] = {}
        self.sizes: set[tuple[int, int]] = set()
        self.colour = False
        self.names: list[str] = []
        self._digest = hashlib.sha256()
        with reading(path, "a folder of images or a zip archive"):
            self.archive = None if path.is_dir() else zipfile.ZipFile(path)
            listed = sorted(self._list())
        if not listed:
            raise WganError(f"{path} holds no images ({', '.join(sorted(_SUFFIXES))}).")
        if len(listed) > MAX_FILES:
            raise WganError(f"{path} holds over {MAX_FILES:,} images, the limit. Use a part.")
        for name, size in listed:
            if size > MAX_FILE_BYTES:
                raise WganError(f"{path / name} is over the limit of 256 MB a file. Remove it.")
        self.listed = len(listed)
        for name, size in listed:
            self._inspect(name, size)
        self.check_damage()

    def _list(self) -> Iterator[tuple[str, int]]:
        if self.archive:
            entries = ((each.filename, each.file_size) for each in self.archive.infolist())
        else:
            files = _walk(self.path, set())
            entries = ((e.relative_to(self.path).as_posix(), e.stat().st_size) for e in files)
        for name, size in entries:
            place = PurePosixPath(name)
            hidden = any(part.startswith((".", "__MACOSX")) for part in place.parts)
            if place.suffix.lower() in _SUFFIXES and not hidden:
                yield name, size

    def _read(self, name: str) -> bytes:
        return self.archive.read(name) if self.archive else (self.path / name).read_bytes()

    def _inspect(self, name: str, size: int) -> None:
        try:
            file = self.archive.open(name) if self.archive else (self.path / name).open("rb")
            with file, warnings.catch_warnings():
                warnings.simplefilter("ignore")  # The limit below is stricter than Pillow's.
                self._digest.update(str(size).encode() + file.read(16384))
                image = Image.open(file, formats=_FORMATS)
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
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
            image = Image.open(io.BytesIO(self._read(name)), formats=_FORMATS)
            side = 2 * max(self.shape)
            image.draft(None, (side, side))  # Large JPEGs decode much faster at a reduced size.
            return fit_image(ImageOps.exif_transpose(image), self.shape)
        except Exception as error:
            self._set_aside(name, error)
            self.check_damage()
            return None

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

    def folders(self) -> list[str]:
        """Each image's class: its first folder below those that all images share."""
        places = [PurePosixPath(name).parts[:-1] for name in self.names]
        depth = 0
        while all(len(place) > depth for place in places):
            if len({place[depth] for place in places}) > 1:
                return [place[depth] for place in places]
            depth += 1
        raise WganError(
            f"data.label=true needs each image of {self.path} in its class's subfolder."
        )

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
