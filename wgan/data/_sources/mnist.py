"""MNIST (LeCun, Cortes and Burges) and Fashion-MNIST (Zalando Research)."""

import dataclasses
import hashlib
import http.client
import os
import urllib.request
from pathlib import Path
from typing import Any, ClassVar

from wgan._runtime import WganError, downloads, first_line, notify
from wgan._runtime.errors import NotAtHandError
from wgan._runtime.files import write_atomically
from wgan.data import _base
from wgan.data._base import Data, Schema, Split
from wgan.data._files.arrays import read_idx
from wgan.data._sources.images import ImageSource, Side

_FILES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)
SYSTEM_FOLDER = Path("/usr/share/datasets")
_MAX_DOWNLOAD_BYTES = 64 * 2**20


@dataclasses.dataclass
class Mnist(_base.DataSource):
    """MNIST's handwritten digits.

    Args:
        path: The folder of the four files; by default a system copy, else the user's cache.
        label: Whether to condition on the classes.
        size: The side to scale the images to.
        url: Where the cache is filled from, in place of the data's usual address.
    """

    path: str | None = None
    label: bool | str = False
    size: Side | None = None
    url: str | None = None

    _usual_url: ClassVar[str] = "https://ossci-datasets.s3.amazonaws.com/mnist/"
    _name: ClassVar[str] = "mnist"
    _md5: ClassVar[tuple[str, ...]] = (  # As published with the data.
        "f68b3c2dcbeaaa9fbdd348bbdeb94873",
        "d53e105ee54ea40749a09fcbcd1e9432",
        "9fb629c4189551a2d022fa330f9573f3",
        "ec29112dd5afa0611ce80d1b7f02629c",
    )

    def load(self) -> Data:
        return self._load(None, None)

    def load_like(self, path: Path, schema: Schema) -> Split:
        return ImageSource().load_like(path, schema)

    def _load(self, given: Any, schema: Schema | None) -> Data:
        if given is not None:
            return super()._load(given, schema)
        train, _, test, test_labels = self._locate()
        data = ImageSource(str(train), self.label, self.size, holdout=0.04)._load(None, schema)
        labels = read_idx(test_labels).astype("int64") if data.spec.classes else None
        split = self.load_like(test, Schema(data.spec, data.codec))
        return dataclasses.replace(data, test=dataclasses.replace(split, all_labels=labels))

    def _locate(self) -> list[Path]:
        if self.path is not None:
            found = _find(_base.existing_path(self.path, "a folder of IDX files"))
            if not found:
                raise WganError(f"data.path={self.path} must be a folder with {', '.join(_FILES)}.")
            return found
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "wgan"
        return _find(SYSTEM_FOLDER / self._name) or [
            self._fetch(cache / self._name / f"{name}.gz", md5)
            for name, md5 in zip(_FILES, self._md5, strict=True)
        ]

    def _fetch(self, target: Path, md5: str) -> Path:
        if target.exists() and _checksum(target.read_bytes()) == md5:
            return target
        if not downloads.are_allowed():
            raise NotAtHandError(
                f"{target} is missing, and only a trusted run may download it. Add trust=true, or "
                "give the folder of the four files as data.path."
            )
        url = f"{(self.url or self._usual_url).rstrip('/')}/{target.name}"
        remedy = "Try again, or download the four files and give their folder as data.path."
        if not url.startswith(("http://", "https://")):
            raise WganError(f"data.url must start with http:// or https://. {remedy}")
        notify(f"downloading {url}")
        try:
            with urllib.request.urlopen(url, timeout=30) as response:
                content = response.read(_MAX_DOWNLOAD_BYTES)
        except (OSError, http.client.HTTPException) as error:
            raise WganError(f"Cannot download {url}: {first_line(error)}. {remedy}") from error
        if _checksum(content) != md5:
            raise WganError(f"{url} has the wrong checksum. {remedy}")
        write_atomically(target, content)
        return target


@dataclasses.dataclass
class FashionMnist(Mnist):
    """Pictures of clothes; `path`, `label`, `size` and `url` are as for `Mnist`."""

    _usual_url: ClassVar[str] = (
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/"
    )
    _name: ClassVar[str] = "fashion-mnist"
    _md5: ClassVar[tuple[str, ...]] = (
        "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        "25c81989df183df01b3e8a0aad5dffbe",
        "bef4ecab320f06d8554ea6380940ec79",
        "bb300cfdad3c16e7a12a480ee83cd310",
    )


def _checksum(content: bytes) -> str:
    return hashlib.md5(content, usedforsecurity=False).hexdigest()


def _find(folder: Path) -> list[Path]:
    for suffix in (".gz", ""):
        paths = [folder / f"{name}{suffix}" for name in _FILES]
        if all(path.is_file() for path in paths):
            return paths
    return []
