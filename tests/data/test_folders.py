"""Every file of a folder is read or named, and pairs of folders are paired by their names."""

import warnings
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import grains, pictures

import wgan
from wgan.data import FieldSource, ImageSource


def save(name, values):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(values).save(name)


def numbered(pattern, side, numbers=range(24)):
    for number in numbers:
        part = "test" if number % 4 == 0 else "train"
        save(pattern.format(number, part=part), np.full((side, side), number, np.uint8))


@pytest.mark.parametrize("source", [ImageSource, FieldSource])
def test_every_format_of_pillow_is_read_and_other_files_are_named(source, capsys):
    suffixes = "jpg", "jfif", "avif", "bmp", "webp", "tga"
    for index, image in enumerate(pictures(48, 16)):
        save(f"all/{suffixes[index % 6]}/{index}.{suffixes[index % 6]}", image)
    Path("all/phone").mkdir()
    for name in ("phone/1.heic", "phone/2.heic", "notes.txt", ".DS_Store"):
        Path("all", name).write_text("?")
    Path("all/jpg/gone.jpg").symlink_to("nowhere")
    data = source("all", label=True).load()
    assert set(data.spec.classes) == set(suffixes) and len(data.train.store) == 48
    said = capsys.readouterr().err
    assert "phone/1.heic and 1 like it" in said and "notes.txt" in said and "gone.jpg" in said
    assert ".DS_Store" not in said
    with pytest.raises(wgan.WganError, match=r"only 1\.heic and 1 like it"):
        source("all/phone").load()


def test_slices_may_be_bitmaps():
    scan = (grains((20, 40, 40)) * 100).astype(np.uint8)
    for index, plane in enumerate(scan):
        save(f"scan/slice{index}.bmp", plane)
    (read,) = FieldSource("scan", window=8, volume=True).load().train.store.fields
    np.testing.assert_array_equal(read[..., 0], scan)


@pytest.mark.parametrize("source", [ImageSource, FieldSource])
@pytest.mark.parametrize("transparency", [None, 0, b"\0\x80\xff"])
def test_indexed_masks_are_read_without_a_warning(fit, source, transparency):
    Path("masks").mkdir()
    for index, mask in enumerate(grains((12, 16, 16)).astype(np.uint8)):
        image = Image.fromarray(mask)
        image.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
        image.save(f"masks/{index}.png", transparency=transparency)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        run = fit("masks", f"data={'images' if source is ImageSource else 'fields'}")
        assert len(np.unique(run.sample(8)[..., 0])) <= 3


@pytest.mark.parametrize(
    ("source", "options"), [(ImageSource, {}), (FieldSource, {}), (FieldSource, {"window": 8})]
)
@pytest.mark.parametrize(
    ("fine", "coarse"),
    [
        ("{}.png", "{}_x4.png"),
        ("{}.png", "{}x4.png"),
        ("img_{:04}_HR.png", "{}.bmp"),
        ("{part}_HR/{}.png", "{part}_LR/X4/{}x4.png".replace("/X4", "")),
    ],
)
def test_folders_are_paired_by_number(source, options, fine, coarse):
    numbered(f"HR/{fine}", 8), numbered(f"LR/{coarse}", 2)
    pairs = source("HR", given="LR", **options).load().train.values(slice(200))
    np.testing.assert_array_equal(pairs[..., 0], pairs[..., 1])


def test_what_cannot_be_paired_for_certain_is_refused():
    numbered("HR/{}.png", 8), numbered("LR/{}_x4.png", 2, range(1, 25))
    with pytest.raises(wgan.WganError, match=r"0\.png has no one partner"):
        ImageSource("HR", given="LR").load()
    np.save("coarse.npy", np.zeros((24, 2, 2)))
    with pytest.raises(wgan.WganError, match="sort 10 before 2"):
        FieldSource("HR", given="coarse.npy").load()


@pytest.mark.parametrize("kind", ["images", "fields"])
def test_a_given_folder_is_taken_in_the_order_of_its_numbers(fit, kind):
    numbered("HR/{}.png", 8), numbered("LR/{}_x4.png", 2)
    members = fit("HR", f"data={kind}", "data.given=LR").sample(1, given="LR")
    np.testing.assert_array_equal(members.reshape(24, -1).mean(1), np.arange(24))


def test_given_pictures_are_as_bright_as_the_runs_own(fit):
    for number in range(24):
        save(f"HR/{number}.png", np.full((8, 8), 10 * number, np.uint8))
        save(f"LR/{number}.png", np.full((4, 4), 100 * number, np.uint16))
    for number in (3, 5):
        save(f"dim/{number}.png", np.full((4, 4), 100 * number, np.uint16))
    run = fit("HR", "data=images", "data.given=LR")
    expected = run.sample(1, given=np.array([33, 55], np.uint8).repeat(16).reshape(2, 4, 4))
    np.testing.assert_array_equal(run.sample(1, given="dim"), expected)
    np.testing.assert_allclose(run.sample(1, given="dim/3.png"), expected[:, :1], atol=3)
    save("bytes.png", np.full((4, 4), 33, np.uint8))
    with pytest.raises(wgan.WganError, match="holds uint8, and the run's files held uint16"):
        fit("HR", "data=fields", "data.given=LR").sample(1, given="bytes.png")
