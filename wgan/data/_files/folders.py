"""The files in a folder or a zip archive, and the classes, splits and partners in their names."""

import collections
import json
import os
import re
import zipfile
from collections.abc import Iterator, Sequence, Set
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from wgan._runtime import WganError, notify, reading
from wgan.data._base import TEST, TRAIN, VALIDATION, Array, Indices

MAX_FILE_BYTES = 256 * 2**20
MAX_FILES = 5_000_000
_NAMED_GROUPS = 20
_SPLIT = re.compile(r"(?<![a-z])(train(ing)?|test(ing)?|e?val(id(ation)?)?|pred)(set)?(?![a-z])")


class FileSet:
    def __init__(self, path: Path, suffixes: Set[str], content: str = "images") -> None:
        self.path = path
        self.label_file: str | None = None
        self._others: list[str] = []
        with reading(path, f"a folder of {content} or a zip archive"):
            self.archive = None if path.is_dir() else zipfile.ZipFile(path)
            self.file_sizes = sorted(self._list(suffixes))
        if not self.file_sizes:
            only = f", only {_described(self._others)}. Convert them" if self._others else ""
            raise WganError(f"{path} holds no {content} that can be read{only}.")
        if self._others:
            notify(
                f"Left out of {path}, as no {content} that can be read: {_described(self._others)}."
            )
        if len(self.file_sizes) > MAX_FILES:
            raise WganError(f"{path} holds over {MAX_FILES:,} {content}, the limit. Use a part.")
        for name, size in self.file_sizes:
            if size > MAX_FILE_BYTES:
                raise WganError(f"{path / name} is over the limit of 256 MB a file. Remove it.")
        self.names = [name for name, _ in self.file_sizes]

    def _list(self, suffixes: Set[str]) -> Iterator[tuple[str, int]]:
        if self.archive:
            entries = ((entry.filename, entry.file_size) for entry in self.archive.infolist())
        else:
            files = _walk(self.path, set())
            entries = (
                (file.relative_to(self.path).as_posix(), file.stat().st_size if is_sound else -1)
                for file, is_sound in files
            )
        for name, size in entries:
            place = PurePosixPath(name)
            if name.endswith("/") or any(
                part.startswith((".", "__MACOSX")) for part in place.parts
            ):
                continue
            if place.suffix.lower() in suffixes and size >= 0:
                yield name, size
            elif place.name == "dataset.json":
                self.label_file = min(name, self.label_file or name, key=len)
            else:
                self._others.append(name)

    def read(self, name: str) -> bytes:
        return self.archive.read(name) if self.archive else (self.path / name).read_bytes()


def _described(names: list[str]) -> str:
    """By folder and suffix, so that a class that is left out shows."""
    groups = collections.defaultdict(list)
    for name in names:
        groups[PurePosixPath(name).parent, PurePosixPath(name).suffix.lower()].append(name)
    largest = sorted(groups.values(), key=len, reverse=True)
    shown = [
        group[0] + (f" and {len(group) - 1:,} like it" if group[1:] else "")
        for group in largest[:_NAMED_GROUPS]
    ]
    more = sum(map(len, largest[_NAMED_GROUPS:]))
    return "; ".join(shown) + (f"; and {more:,} more" if more else "")


def _walk(folder: Path, visited: set[Path]) -> Iterator[tuple[Path, bool]]:
    """All below, also through linked folders; and whether each is a file, or a link to nothing."""
    visited.add(folder.resolve())
    for entry in sorted(folder.iterdir()):
        if not entry.is_dir():
            yield entry, entry.is_file()
        elif entry.resolve() not in visited:
            yield from _walk(entry, visited)


def parts_of(names: Sequence[str], fewest: int = 2) -> Array | None:
    """Each file's split, where folders such as `train` and `test` stand side by side.

    A held-out part needs the `fewest` files; one will do where many samples are cut from it.
    """
    places = [PurePosixPath(name.lower()).parts[:-1] for name in names]
    for folders in zip(*places, strict=False):
        # Beside other folders, "test tubes" is a class.
        match = _SPLIT.search if all(map(_SPLIT.search, set(folders))) else _SPLIT.fullmatch
        words = {folder: found[1] for folder in set(folders) if (found := match(folder))}
        roles = {
            folder: TRAIN if "train" in word else VALIDATION if "val" in word else TEST
            for folder, word in words.items()
        }
        parts = np.array([roles.get(folder, TRAIN) for folder in folders])
        if TRAIN in roles.values() and np.bincount(parts, minlength=3)[1:].max() >= fewest:
            return parts
    return None


def classes_of(images: FileSet, first_folder: bool) -> Sequence[Any]:
    """Each image's class. With `first_folder`, its first folder below those that all share."""
    if images.label_file and not first_folder:
        with reading(images.path / images.label_file, "a JSON file with a list `labels`"):
            listed = dict(json.loads(images.read(images.label_file)).get("labels") or ())
        if listed:
            return _listed_classes(images, listed)
        if all(PurePosixPath(name).parent.name.isdecimal() for name in images.names):
            raise WganError(
                f"{images.path / images.label_file} lists no labels. Leave out data.label, or add "
                "data.classes_from=folder if the numbered folders are the classes."
            )
    places = [PurePosixPath(name).parts[:-1] for name in images.names]
    passed_splits = False
    for folders in zip(*places, strict=False):
        names = set(folders)
        if len(names) > 1:
            if first_folder or not all(_SPLIT.search(name.lower()) for name in names):
                return folders
            passed_splits = True
    remedy = " If folders such as train and test are the classes, add data.classes_from=folder."
    raise WganError(
        f"data.label=true needs each image of {images.path} in its class's subfolder."
        + (remedy if passed_splits else "")
    )


def _listed_classes(images: FileSet, listed: dict[str, Any]) -> list[Any]:
    root = PurePosixPath(str(images.label_file)).parent
    labels = {(root / name.replace("\\", "/")).as_posix(): label for name, label in listed.items()}
    for name in images.names:
        if not isinstance(labels.get(name), int | str):
            raise WganError(
                f"{images.path / str(images.label_file)} gives no class for {name}. List one "
                "there, or add data.classes_from=folder."
            )
    return [labels[name] for name in images.names]


def counting_order(names: Sequence[str]) -> Indices:
    """So that slice9 comes before slice10."""
    keys = [[part.zfill(20) for part in re.split(r"(\d+)", name)] for name in names]
    return np.array(sorted(range(len(keys)), key=keys.__getitem__), np.int64)


def pairing_order(outcomes: Sequence[str], inputs: Sequence[str], origin: object) -> Indices | None:
    """For each outcome, its input's index; or None, where at least one side is no folder.

    A name may repeat, for the pages of one file.
    """
    if not (outcomes and inputs):
        if (np.diff(counting_order(outcomes or inputs)) < 0).any():
            raise WganError(
                f"The inputs in {origin} cannot be paired for certain: one side is an array, and "
                "the other has files whose names sort 10 before 2. Give both as folders, or pad "
                "the numbers, as in 002."
            )
        return None
    sides = [list(dict.fromkeys(names)) for names in (outcomes, inputs)]
    for key in (_plain, _distinctive):
        wanted, offered = map(key, sides)
        if len(set(wanted)) == len(wanted) and sorted(wanted) == sorted(offered):
            place = {own: index for index, own in enumerate(wanted)}
            places = {name: place[own] for name, own in zip(sides[1], offered, strict=True)}
            return np.argsort([places[name] for name in inputs], kind="stable")
    unmatched = set(wanted) ^ set(offered)
    named = zip(sides[0] + sides[1], wanted + offered, strict=True)
    alone = next((name for name, own in named if own in unmatched), outcomes[0])
    raise WganError(
        f"The files in {origin} cannot be paired with the samples by name: {alone} has no one "
        "partner. Give both files of a pair the same name or number, as in 7.png and 7_x4.png."
    )


def _plain(names: list[str]) -> list[str]:
    """Without suffixes, letter case and leading zeros."""
    return [re.sub(r"(?<!\d)0+(?=\d)", "", os.path.splitext(name)[0].casefold()) for name in names]


def _distinctive(names: list[str]) -> list[str]:
    """Also without the starts and ends that all share, in each level of folders."""
    levels = zip(*(name.split("/")[::-1] for name in _plain(names)), strict=False)
    return ["/".join(filter(None, parts)) for parts in zip(*map(_trimmed, levels), strict=True)]


def _trimmed(texts: Sequence[str]) -> list[str]:
    for _ in ("ends", "starts"):
        texts = [text[::-1] for text in texts]
        shared = len(os.path.commonprefix(texts))  # noqa: RUF071
        texts = [text[shared:] for text in texts]
    return list(texts)
