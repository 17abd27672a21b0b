"""Nothing of a user's is replaced unasked, and their training data never."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import blobs, people, pictures

import wgan
from wgan import WganError


@pytest.mark.parametrize("moved", [False, True])
def test_the_training_data_is_never_replaced(fit, moved):
    Path("project").mkdir()
    people().to_csv("project/t.csv", index=False)
    run, content = fit("project/t.csv"), Path("project/t.csv").read_bytes()
    data = (Path("project").rename("renamed") if moved else Path("project")) / "t.csv"
    Path("link.csv").symlink_to(data)
    for out in (data, "link.csv"):
        with pytest.raises(WganError, match="training data"):
            wgan.load(run.path).write_samples(out, 5, overwrite=True)
    assert data.read_bytes() == content


def test_nor_is_the_file_of_data_that_was_given_in_memory(fit):
    np.save("x.npy", blobs()[0])
    with pytest.raises(WganError, match="training data"):
        fit(blobs()[0]).write_samples("x.npy", 5, overwrite=True)


@pytest.mark.parametrize("moved", [False, True])
def test_nothing_is_written_among_the_training_images(fit, moved):
    Path("project/photos").mkdir(parents=True)
    for index, image in enumerate(pictures()):
        Image.fromarray(image).save(f"project/photos/{index:06d}.png")
    run = fit("project/photos")
    photos = (Path("project").rename("renamed") if moved else Path("project")) / "photos"
    for out in (photos, photos / "000001.png", photos / "new"):
        with pytest.raises(WganError, match="training data"):
            run.write_samples(out, 4, overwrite=True)
    assert len(list(photos.iterdir())) == 48


def test_a_file_is_replaced_only_when_asked(fit, call):
    run = fit(blobs()[0])
    Path("thesis.csv").write_text("mine")
    with pytest.raises(SystemExit, match=r"thesis\.csv exists already.*overwrite=true"):
        call("sample", f"run={run.path}", "out=thesis.csv")
    assert Path("thesis.csv").read_text() == "mine"
    call("sample", f"run={run.path}", "out=thesis.csv", "n=3", "overwrite=true")
    assert len(Path("thesis.csv").read_text().splitlines()) == 4
    call("sample", f"run={run.path}")
    with pytest.raises(SystemExit, match="exists already"):
        call("sample", f"run={run.path}", "seed=1")


@pytest.mark.parametrize("existing", ["g.pt2", "g.pt2.json"])
def test_an_export_replaces_neither_of_its_files(fit, existing):
    run = fit(blobs()[0])
    Path(existing).write_text("mine")
    with pytest.raises(WganError, match="overwrite=true"):
        run.export("g.pt2")
    assert [path.name for path in Path().glob("*g.pt2*")] == [existing]
    assert Path(existing).read_text() == "mine"
    assert all(path.stat().st_size > 4 for path in run.export("g.pt2", overwrite=True))


def test_only_a_folder_of_earlier_samples_is_emptied(fit):
    run = fit(pictures())
    run.write_samples("out", 5)
    with pytest.raises(WganError, match="overwrite=true"):
        run.write_samples("out", 3)
    run.write_samples("out", 3, overwrite=True)
    assert len(list(Path("out").iterdir())) == 3
    Path("out/notes.txt").write_text("mine")
    for folder in ("out", run.path):
        with pytest.raises(WganError, match="not empty"):
            run.write_samples(folder, 3, overwrite=True)
        with pytest.raises(WganError, match="not empty"):
            run.export(folder, "run", overwrite=True)


def test_a_comparison_leaves_another_gallery_alone(fit, call):
    fit(blobs()[0], "run=study/a")
    Path("study/gallery").mkdir()
    Path("study/gallery/index.html").write_text("mine")
    with pytest.raises(SystemExit, match="no comparison"):
        call("gallery", "run=study")
    assert Path("study/gallery/index.html").read_text() == "mine"
