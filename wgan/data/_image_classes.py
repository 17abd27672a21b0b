"""The classes and the splits of files, from their folders or from StyleGAN's `dataset.json`."""

import json
import re
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from wgan._runtime.errors import WganError, reading
from wgan.data._base import TEST, TRAIN, VALIDATION, Array
from wgan.data._folders import FileSet

_SPLIT = re.compile(r"(?<![a-z])(train(ing)?|test(ing)?|e?val(id(ation)?)?|pred)(set)?(?![a-z])")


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
