import functools
import hashlib
import http.server
import struct
import threading
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from support import blobs, idx, outside_data, pictures, require, weights, write_mnist

from wgan import WganError
from wgan.data import ArraySource, FashionMnist, ImageSource, Mnist, Toy, from_images
from wgan.data._files import folders
from wgan.data._files import images as _image_files
from wgan.data._files.arrays import read_labels, read_numpy
from wgan.data._sources import mnist


def folder_of(images, root="photos"):
    for index, image in enumerate(images):
        path = Path(root, "ab"[index * 2 // len(images)], f"{index:04d}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path)
    return root


def test_the_toys_follow_their_laws():
    radius = np.hypot(*Toy("ring").load().train.values().T)
    assert (radius.mean(), radius.std()) == pytest.approx((1.005, 0.1), abs=0.002)
    grid = Toy("gaussians25").load().train.values()
    assert (grid - 2 * (grid / 2).round()).std() == pytest.approx(0.05, rel=0.01)
    assert np.hypot(*Toy("gaussians8").load().train.values().T).std() == pytest.approx(
        0.02, rel=0.01
    )


def test_columns_of_any_scale_come_back_in_their_units(fit):
    rng = np.random.default_rng(0)
    points = np.c_[1e9 + rng.normal(size=2000), 1e-9 * rng.normal(size=2000), np.full(2000, 0.1)]
    samples = fit(points).sample(4000)
    assert samples[:, 0].mean() == pytest.approx(1e9, abs=0.2) and (samples[:, 2] == 0.1).all()
    assert samples.std(0)[:2] / [1, 1e-9] == pytest.approx([1, 1], rel=0.1)


def test_the_splits_are_disjoint_and_whole():
    data = from_images(pictures(100), np.arange(100) // 2)
    parts = [split.indices for split in (data.train, data.validation, data.test)]
    assert (
        sorted(np.concatenate(parts)) == list(range(100))
        and len(data.train.condition().labels.unique()) == 50
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (np.array([[1.0, 2]] * 9 + [[3, np.nan]]), "row 9, column 1"),
        (np.zeros((0, 2)), "empty"),
        (np.zeros((3, 2)), "3 samples"),
        (np.zeros((9, 2, 2)), "data=images"),
        (np.array(["a"] * 9), "not numbers"),
        (np.array([{}] * 9), "Cannot read"),
        (b"", "empty"),
        (b"not an array", "Cannot read"),
        (None, "does not exist"),
    ],
)
def test_bad_arrays(content, message):
    if isinstance(content, bytes):
        Path("a.npy").write_bytes(content)
    elif content is not None:
        np.save("a.npy", content)
    with pytest.raises(WganError, match=message):
        ArraySource("a.npy").load()


def test_an_npz_with_several_arrays_needs_a_key():
    np.savez("a.npz", first=blobs()[0], when=np.zeros(400))
    assert ArraySource("a.npz").load().spec.shape == (3,)
    np.savez("a.npz", first=blobs()[0], second=np.zeros((9, 3)), labels=blobs()[1])
    with pytest.raises(WganError, match=r"data\.key"):
        ArraySource("a.npz").load()
    assert ArraySource("a.npz", "first", label=True).load().spec.classes == ("0", "1")


def test_every_container_gives_the_same_images():
    images = pictures(12, channels=1)
    folder_of(images[..., 0])
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("__MACOSX/._x.png", "junk")
        for path in Path("photos").rglob("*.png"):
            archive.write(path)
    np.save("a.npy", images[..., 0])
    np.savez("b.npz", images=images.transpose(0, 3, 1, 2) / 255)
    np.save("c.npy", images / 127.5 - 1)
    Path("a-images-idx3-ubyte.gz").write_bytes(idx(images[..., 0]))
    for path in ("photos", "a.zip", "a.npy", "b.npz", "c.npy", "a-images-idx3-ubyte.gz"):
        np.testing.assert_array_equal(ImageSource(path).load().train.store, images)
    assert ImageSource("a.zip", label=True).load().spec.classes == ("a", "b")


def test_mixed_photos_are_turned_cropped_and_converted():
    Path("p").mkdir()
    wide = Image.new("RGB", (90, 30), "blue")
    wide.paste("red", (20, 0, 70, 30))
    wide.save("p/0.png")
    Image.new("RGBA", (9, 9), (0, 0, 0, 0)).save("p/1.png")
    Image.fromarray(np.full((9, 9), 65535 // 5, np.uint16)).save("p/2.png")
    turned, exif = Image.new("L", (40, 40)), Image.Exif()
    turned.paste(255, (0, 0, 40, 20))
    exif[0x0112] = 3
    for index in range(3, 8):
        turned.save(f"p/{index}.JPG", exif=exif)
    store = ImageSource("p", size=8).load().train.store
    assert (store[0] == [255, 0, 0]).all() and (store[1] == 255).all() and (store[2] == 51).all()
    assert store[3, 0].max() < 9 and store[3, -1].min() > 246


@pytest.mark.parametrize("memory", [0, 1])
def test_one_corrupt_image_is_named_and_left_out(fit, capsys, memory):
    folder_of(pictures(110, 16))
    bad = Path("photos/a/0007.png")
    bad.write_bytes(bad.read_bytes()[:100])
    run = fit("photos", f"data.memory_gb={memory}", "train.steps=20")
    assert run.step == 20 and capsys.readouterr().err.count("0007.png is left out") == 1
    Path("photos/a/0008.png").write_text("junk")
    with pytest.raises(WganError, match="2 of 110 images"):
        ImageSource("photos").load()


def test_reading_on_demand_gives_the_same_run(fit):
    folder_of(pictures())
    assert torch.equal(*(weights(fit("photos", f"data.memory_gb={gb}").path) for gb in (0, 1)))


def test_oversized_input_is_refused_from_its_header(monkeypatch):
    Path("huge-idx3-ubyte").write_bytes(struct.pack(">4I", 0x803, 2**31, 1000, 1000))
    with pytest.raises(WganError, match="over the limit"):
        ImageSource("huge-idx3-ubyte").load()
    folder_of(pictures())
    for limit in ("MAX_PIXELS", "MAX_FILE_BYTES", "MAX_FILES"):
        with monkeypatch.context() as patch, pytest.raises(WganError, match="limit"):
            patch.setattr(_image_files if limit == "MAX_PIXELS" else folders, limit, 10)
            ImageSource("photos").load()


def test_a_dataset_of_pairs(fit):
    images = torch.tensor(pictures()).permute(0, 3, 1, 2) / 255
    run = fit(torch.utils.data.TensorDataset(images, torch.arange(48) % 3), "data.label=true")
    samples = run.sample(2, label=2)
    assert samples.shape == (2, 8, 8, 3) and samples.dtype == np.uint8 and len(run.classes) == 3


def test_downloads_are_checked_and_cached(tmp_path, monkeypatch):
    contents = write_mnist(Path())
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(mnist, "SYSTEM_FOLDER", tmp_path / "absent")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        source = Mnist(url=f"http://127.0.0.1:{server.server_port}")
        with pytest.raises(WganError, match="wrong checksum"):
            source.load()
        with pytest.raises(WganError, match="404"):
            Mnist(url=f"{source.url}/elsewhere").load()
        assert not (tmp_path / "cache").exists()
        monkeypatch.setattr(Mnist, "_md5", [hashlib.md5(each).hexdigest() for each in contents])
        downloaded = source.load().fingerprint
        server.shutdown()
    assert source.load().fingerprint == downloaded == Mnist(str(tmp_path)).load().fingerprint


def test_fashion_mnist():
    require((mnist.SYSTEM_FOLDER / "fashion-mnist").exists(), "Debian's dataset-fashion-mnist")
    data = FashionMnist(label=True).load()
    assert (data.spec.shape, len(data.spec.classes), len(data.test)) == ((1, 28, 28), 10, 10_000)


def test_cifar(fit):
    run = fit(outside_data("cifar10-test.zip"), "data.label=true")
    assert run.sample(2, label="cat").shape == (2, 32, 32, 3)


def test_an_array_whose_end_looks_like_a_zips_is_read():
    values = np.zeros((40, 4), np.uint8)
    values.reshape(-1)[-22:-18] = 80, 75, 5, 6
    np.save("a.npy", values)
    assert np.array_equal(read_numpy(Path("a.npy")), values) and read_labels(Path("a.npy")) is None
