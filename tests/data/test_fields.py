from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from wgan import WganError
from wgan._statistics.quantiles import without_extremes
from wgan.data import FieldSource

RNG = np.random.default_rng(0)


def fields(dtype, *channels):
    return RNG.uniform(0, 900, (10, 12, 17, *channels)).astype(dtype)


def png(path, field):
    path.with_suffix(".png").write_bytes(imagecodecs.png_encode(field))


def planes(path, field):
    planar = {"photometric": "minisblack", "planarconfig": "separate"}
    tifffile.imwrite(path, np.moveaxis(field, 2, 0), compression="lzw", **planar)


FILES = {
    "grey PNG": (fields("u2"), png),
    "colour PNG": (fields("u2", 3), png),
    "Pillow's float TIFF": (fields("f4"), lambda path, field: Image.fromarray(field).save(path)),
    "plain imwrite": (fields("f8", 2), tifffile.imwrite),
    "a page for each channel": (
        fields("i2", 2),
        lambda p, x: tifffile.imwrite(p, x.T.swapaxes(1, 2)),
    ),
    "compressed planes": (fields("f4", 5), planes),
}


@pytest.mark.parametrize("name", FILES)
def test_files_keep_every_bit(name):
    values, write = FILES[name]
    for index, field in enumerate(values):
        (folder := Path("maps", "ab"[index // 5])).mkdir(parents=True, exist_ok=True)
        write(folder / f"{index}.tif", field)
    data = FieldSource("maps", label=True).load()
    np.testing.assert_array_equal(data.train.store, values)
    assert data.codec.dtype == values.dtype.name and data.spec.classes == ("a", "b")


@pytest.mark.parametrize("channels", [(), (2,), (3,)])
def test_one_tiff_may_hold_them_all(channels):
    tifffile.imwrite("all.tif", values := fields("f4", *channels))
    np.testing.assert_array_equal(FieldSource("all.tif").load().train.store, values)


def within_its_range(data):
    """The training fields, as far as a model may know them."""
    values = data.train.values()
    return without_extremes(values.reshape(*values.shape[:3], -1)).reshape(values.shape)


@pytest.mark.parametrize("dtype", ["u1", "u2", ">i2", "i4", "i8", "f2", "f4", ">f8"])
def test_the_codec_gives_back_the_values_and_their_type(dtype):
    values = (fields("f8", 3) ** [1, 0.3, 0] * [0.2, 9, 7]).astype(dtype)
    np.save("maps.npy", values)
    data = FieldSource("maps.npy").load()
    encoded = data.codec.encode(data.train.values())
    decoded = data.codec(encoded, encoded, None).numpy()
    assert encoded.shape[1:] == (3, 12, 17) and decoded.dtype.name == values.dtype.name
    np.testing.assert_allclose(decoded, within_its_range(data), rtol=1e-6, atol=2e-5)


def test_a_small_signal_on_a_large_offset_survives():
    np.save("maps.npy", values := 1e9 + fields("f8") * 1e-5)
    data = FieldSource("maps.npy").load()
    encoded = data.codec.encode(values[data.train.indices])
    assert np.abs(data.codec(encoded, encoded, None).numpy() - within_its_range(data)).max() < 1e-6


def test_each_channel_gets_the_scale_on_which_it_is_normal():
    normal = RNG.normal(size=(200, 16, 17))
    np.save("maps.npy", values := np.stack([normal, np.exp(normal), np.tanh(2 * normal)], -1))
    data = FieldSource("maps.npy", aligned=True).load()
    assert data.codec.logged.tolist() == [0, 1, 0] and data.codec.ranked.tolist() == [0, 0, 1]
    encoded = data.codec.encode(values[data.train.indices])
    assert np.abs(encoded.numpy() - normal[data.train.indices, None]).mean((0, 2, 3)).max() < 0.02
    np.testing.assert_allclose(
        data.codec(encoded, encoded, None), within_its_range(data), 1e-5, 1e-6
    )


def test_unlike_and_damaged_files_are_named():
    Path("maps").mkdir()
    for index, field in enumerate(fields("u2")):
        png(Path("maps", str(index)), field[: 12 - (index == 7)])
    with pytest.raises(WganError, match=r"7\.png holds uint16 of shape \(11, 17\)"):
        FieldSource("maps").load()
    Path("maps/3.png").write_text("no picture")
    with pytest.raises(WganError, match=r"Cannot read maps/3\.png"):
        FieldSource("maps").load()
