"""Nothing of a user's is replaced unasked, and their training data never."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import blobs, maps, people, pictures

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


@pytest.mark.parametrize("name", ["20240131.tif", "000000.png", "000001-002.png"])
def test_a_users_file_is_kept_whatever_its_name(fit, name):
    Path("scans").mkdir()
    Path("scans", name).write_text("mine")
    with pytest.raises(WganError, match=f"did not write .*{name}"):
        fit(pictures()).write_samples("scans", 3, overwrite=True)
    assert [path.read_text() for path in Path("scans").iterdir()] == ["mine"]


@pytest.mark.parametrize("change", ["edited", "added", "linked", "a folder"])
def test_a_folder_of_samples_that_the_user_has_worked_in_is_kept(fit, change):
    run = fit(pictures())
    run.write_samples("out", 2)
    mine = Path("out", "000001.png" if change == "edited" else "000002.png")
    if change == "linked":
        mine.symlink_to("000000.png")
    elif change == "a folder":
        mine.mkdir()
    else:
        mine.write_text("mine")
    with pytest.raises(WganError, match=mine.name):
        run.write_samples("out", 1, overwrite=True)
    assert mine.exists()


def test_another_run_replaces_an_output_of_which_some_is_gone(fit):
    fit(pictures()).write_samples("out", 4)
    Path("out/000002.png").unlink()
    fit(pictures(), "seed=1").write_samples("out", 2, overwrite=True)
    assert sorted(path.name for path in Path("out").iterdir()) == ["000000.png", "000001.png"]


def test_an_exported_run_is_replaced_unless_something_was_added(fit):
    run = fit(blobs()[0])
    run.export("shared", "run")
    run.export("shared", "run", overwrite=True)
    Path("shared/checkpoints/notes.txt").write_text("mine")
    with pytest.raises(WganError, match=r"notes\.txt"):
        run.export("shared", "run", overwrite=True)


def test_a_users_copy_of_a_checkpoint_is_not_pruned(fit):
    run = fit(None, "checkpoint.keep=1").path
    copy = shutil.copy(run / "checkpoints/step-000000003.pt", run / "checkpoints/step-0-good.pt")
    assert wgan.fit(None, [f"run={run}", "resume=true", "train.steps=5"]).step == 5
    assert copy.exists()


@pytest.mark.parametrize("how", ["renamed", "renamed, an earlier release", "scattered", "memory"])
def test_neither_side_of_the_training_pairs_is_replaced(fit, how):
    Path("project/inputs").mkdir(parents=True)
    files, sides = ["project/fine.npy", "project/inputs/coarse.npy"], (maps(), maps()[:, :, ::2])
    for file, side in zip(files, sides, strict=True):
        np.save(file, side)
    if how == "memory":
        run = fit(sides, "data=fields", "data.given=true")
    else:
        run = fit(files[0], "data=fields", f"data.given={files[1]}")
    if how == "scattered":
        files = [Path(file).rename(f"{index}.npy") for index, file in enumerate(files)]
    elif how != "memory":
        Path("project").rename("moved")
        files = [file.replace("project", "moved") for file in files]
    if "earlier" in how:
        run._trained.folder.update_meta(data_parts=[])
    for file, side in zip(files, sides, strict=True):
        with pytest.raises(WganError, match="training data"):
            wgan.load(run.path).write_samples(file, 2, given=sides[1][:2], overwrite=True)
        assert np.array_equal(np.load(file), side)
    np.save("other.npy", sides[1] + 1)
    run.write_samples("other.npy", 2, given=sides[1][:2], overwrite=True)
    assert len(np.load("other.npy")) == 2
