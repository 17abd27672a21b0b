"""What is black and white in a set of images, and what its classes are."""

import json
import shutil
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import pictures

from wgan import WganError
from wgan.data import ImageSource

RAMP = np.linspace(0, 1, 12 * 64).reshape(12, 8, 8)
BYTES = (RAMP * 255).round()[..., None]


def save(images, names):
    for image, name in zip(images, names, strict=True):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(name)


@pytest.mark.parametrize("memory", [0, 1])
@pytest.mark.parametrize(
    ("top", "dtype", "suffix", "noted"),
    [
        (4095, "uint16", "png", True),
        (120, "uint16", "png", True),
        (65535, "uint16", "png", False),
        (1.02, "float32", "tif", True),
        (1, "float32", "tif", False),
        (4095, "uint16", "npy", True),
        (4095, "int32", "npy", True),
        (1.02, "float32", "npy", True),
        (0.01, "float64", "npy", True),
        (256, "float64", "npy", True),
        (255, "float64", "npy", False),
    ],
)
def test_the_sets_range_becomes_black_and_white(top, dtype, suffix, noted, memory):
    values, path = (RAMP * top).astype(dtype), "a.npy" if suffix == "npy" else "a"
    if suffix == "npy":
        np.save(path, values)
    else:
        save(values, [f"a/{index:02d}.{suffix}" for index in range(12)])
    data = ImageSource(path, memory_gb=memory).load()
    np.testing.assert_allclose(data.train.store[np.arange(12)], BYTES, atol=1 + 255 / max(top, 120))
    assert data.notes == (f"Pixels run from 0 to {top}; in samples these are 0 and 255.",) * noted


def test_dark_bytes_stay_dark_and_stretching_can_be_turned_off():
    np.save("a.npy", (RAMP * 40).astype(int))
    np.save("b.npy", RAMP / 10)
    assert ImageSource("a.npy").load().train.store.max() == 40
    assert ImageSource("b.npy", stretch=False).load().train.store.max() == 26


def test_another_file_is_read_on_the_runs_scale():
    np.save("a.npy", (RAMP * 4000).astype(np.uint16))
    np.save("b.npy", (RAMP * 800).astype(np.uint16))
    source = ImageSource("a.npy")
    assert source.load_like(Path("b.npy"), source.load()).values().max() == 51


def test_colour_that_lies_in_the_lower_bits_is_read():
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">2I5B", 8, 8, 16, 2, 0, 0, 0)
    Path("a").mkdir()
    for index, image in enumerate((RAMP * 4095).astype(">u2")):
        lines = b"".join(b"\0" + row.repeat(3).tobytes() for row in image)
        chunks = map(chunk, [header, b"IDAT" + zlib.compress(lines), b"IEND"])
        Path(f"a/{index}.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(chunks))
    store = ImageSource("a").load().train.store
    assert store.shape[3] == 3 and (store.min(), store.max()) == (0, 255)


def test_every_page_is_an_image():
    save(pictures(9), [f"a/{index}.png" for index in range(9)])
    first, *rest = map(Image.fromarray, pictures(10))
    first.save("a/stack.tif", save_all=True, append_images=rest)
    np.testing.assert_array_equal(ImageSource("a").load().train.store[9:], pictures(10))


@pytest.mark.parametrize("splits", [("train", "test"), ("Training", "val"), ("s_train", "s_test")])
def test_classes_are_found_inside_splits_and_printed(splits, fit, capsys):
    places = [f"{split}/{kind}" for split in splits for kind in ("plane", "train")] * 5
    save(pictures(20), [f"a/{place}/{index}.png" for index, place in enumerate(places)])
    assert list(fit("a", "data.label=true").classes) == ["plane", "train"]
    assert "plane, train" in "".join(capsys.readouterr())
    literal = ImageSource("a", label=True, classes_from="folder").load()
    assert literal.spec.classes == tuple(sorted(splits))


def test_a_stylegan_archive_has_its_listed_classes():
    names = [f"{index // 10:05d}/img{index:08d}.png" for index in range(20)]
    save(pictures(20), [f"a/{name}" for name in names])
    listed = [[name, index % 3] for index, name in enumerate(names)]
    Path("a/dataset.json").write_text(json.dumps({"labels": listed[::-1]}))
    for path in (
        "a",
        shutil.make_archive("flat", "zip", "a"),
        shutil.make_archive("n", "zip", ".", "a"),
    ):
        labels = ImageSource(path, label=True).load().train.all_labels
        assert labels.tolist() == [index % 3 for index in range(20)]
    for labels, message in (
        (None, "lists no labels"),
        (listed[1:], "no class for 00000/img0+.png"),
    ):
        Path("a/dataset.json").write_text(json.dumps({"labels": labels}))
        with pytest.raises(WganError, match=message):
            ImageSource("a", label=True).load()


@pytest.mark.parametrize("source", ["array", "images"])
def test_label_0_is_refused(source, fit):
    np.save("a.npy", RAMP[0] if source == "array" else RAMP)
    with pytest.raises(WganError, match=r"data\.label=0 cannot pick"):
        fit(None, f"data={source}", "data.path=a.npy", "data.label=0")
