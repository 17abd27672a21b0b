"""The manual's commands and code run, in small form, and its options are those of configs/."""

import inspect
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import griffe
import numpy as np
import pytest
import xarray
import yaml
from PIL import Image
from scipy.io import wavfile
from support import ROOT, blobs, command, grains, impacts, maps, people, pictures, walks
from torch.autograd import Function

from wgan._config.schema import arguments_of, locate
from wgan.data import Data

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.fixture
def files():
    np.save("points.npy", blobs()[0])
    for index, name in enumerate(["treated", "control", "new_control"]):
        np.save(f"{name}.npy", blobs(200 + index)[0])
    np.savez("measured.npz", points=blobs()[0], conditions=blobs()[0][:, :2])
    np.savetxt("log.csv", walks(1, 300)[0], "%.3f", ",", header="load,heat", comments="")
    np.save("maps.npy", maps())
    np.save("holed.npy", np.where(maps(2) > 288, np.nan, maps(2)))
    for name, side in ("fine", 8), ("coarse", 2), ("new_coarse", 2):
        np.save(f"{name}.npy", maps(shape=(side, side)))
    fine = xarray.DataArray(maps(shape=(8, 8)), dims=("time", "y", "x"), name="rain")
    fine.to_netcdf("fine.nc")
    fine.coarsen(y=4, x=4).mean().to_netcdf("coarse.nc")
    Image.fromarray(grains((80, 80)).astype(np.uint8)).save("micrograph.tif")
    wavfile.write("bearing.wav", 8000, impacts().astype(np.float32))
    people().to_csv("people.csv", index=False)
    for index, image in enumerate(pictures()):
        folder = Path("photos", ["cats", "dogs"][index % 2])
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"{index}.png")
    shutil.copytree(ROOT / "docs/example", ".", dirs_exist_ok=True)


def run_briefly(line, monkeypatch):
    program, *words = shlex.split(re.sub(r"steps=\d{3,}", "steps=3", line), comments=True)
    if "wgan.train" in words:
        words += ["log.gallery=false"] + ["train.steps=2"] * ("train.steps" not in line)
    if program == "torchrun":
        done = command("torch.distributed.run", "--local-addr=127.0.0.1", *words, "device=cpu")
        assert done.returncode == 0
    elif program == "python" and words[0] == "-m":
        monkeypatch.setattr(sys, "argv", words[1:])
        runpy.run_module(words[1], run_name="__main__")
    elif program != "source":  # Installing and benchmarking take too long.
        assert (ROOT / (words[0] if program == "python" else program)).exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_runs_from_top_to_bottom(page, files, monkeypatch):
    for target in re.findall(r"\]\(([^)#:]+)[#)]", page.read_text()):
        assert (page.parent / target).exists(), target
    names = {}
    for language, code in re.findall(r"```(bash|python)\n(.*?)```", page.read_text(), re.DOTALL):
        if language == "python":
            exec(code, names)
        for line in code.splitlines() if language == "bash" else ():
            run_briefly(line, monkeypatch)


def test_the_options_page_lists_exactly_the_options():
    general, components = (ROOT / "docs/options.md").read_text().split("## Components")
    config = yaml.safe_load((ROOT / "configs/train.yaml").read_text())
    del config["defaults"], config["objective"]
    keys = {
        f"{name}.{key}" if key else name
        for name, node in config.items()
        for key in (node if isinstance(node, dict) else [""])
    }
    rows = [line.split("|")[1:3] for line in general.splitlines() if line.startswith("| `")]
    assert {key for row in rows for key in re.findall("`(.*?)`", row[0])} == keys
    rows = [line.split("|")[1:3] for line in components.splitlines() if line.startswith("| `")]
    listed = {
        choice: set(re.findall("`(.*?)`", row[1]))
        for row in rows
        for choice in re.findall("`(.*?)`", row[0])
    }
    for group in ("data", "generator", "critic"):
        for path in (ROOT / "configs" / group).iterdir():
            target = locate(yaml.safe_load(path.read_text())["_target_"], trust=False)
            assert listed.pop(f"{group}={path.stem}") == set(arguments_of(target)) - {"spec"}
    assert not listed


def undescribed(target):
    """Its arguments that have no entry of their own, and are not named in backticks either."""
    text = inspect.getdoc(target) or ""
    sections = griffe.Docstring(text).parse("google", warnings=False)
    listed = {
        item.name for part in sections if part.kind.value == "parameters" for item in part.value
    }
    return set(arguments_of(target)) - listed - set(re.findall(r"`(\w+)", text)) - {"self"}


@pytest.mark.parametrize(
    "package", ["", ".transport", ".transport.jax", ".objectives", ".models", ".data"]
)
def test_every_public_argument_is_described(package):
    module, lacking = pytest.importorskip(f"wgan{package}"), {}
    for name in module.__all__:
        target = getattr(module, name)
        if isinstance(target, type) and issubclass(target, BaseException | Function | Data):
            continue
        methods = {f"{name}.{key}": item for key, item in vars(target).items() if key[0] != "_"}
        documented = {key: f for key, f in methods.items() if inspect.isfunction(f) and f.__doc__}
        lacking |= {key: undescribed(item) for key, item in ({name: target} | documented).items()}
    assert {name: arguments for name, arguments in lacking.items() if arguments} == {}
