"""The manual's commands and code run, in small form, and its options are those of configs/."""

import inspect
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image
from support import ROOT, blobs, command, maps, people, pictures, walks
from torch.autograd import Function

from wgan._config.schema import locate
from wgan.data import Data

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_commands_run_and_its_links_lead_somewhere(page, monkeypatch):
    for target in re.findall(r"\]\(([^)#:]+)[#)]", page.read_text()):
        assert (page.parent / target).exists(), target
    np.save("points.npy", blobs()[0])
    np.savez("measured.npz", points=blobs()[0], conditions=blobs()[0][:, :2])
    np.savetxt("log.csv", walks(1, 300)[0], "%.3f", ",", header="load,heat", comments="")
    np.save("maps.npy", maps())
    people().to_csv("people.csv", index=False)
    for index, image in enumerate(pictures()):
        folder = Path("photos", ["cats", "dogs"][index % 2])
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"{index}.png")
    shutil.copytree(ROOT / "docs/example", ".", dirs_exist_ok=True)
    for line in "".join(blocks(page, "bash")).splitlines():
        program, *words = shlex.split(line, comments=True)
        if "wgan.train" in words:
            words += ["log.gallery=false"] + ["train.steps=2"] * ("train.steps" not in line)
        if program == "torchrun":
            assert (
                command(
                    "torch.distributed.run", "--local-addr=127.0.0.1", *words, "device=cpu"
                ).returncode
                == 0
            )
        elif program == "python" and words[0] == "-m":
            monkeypatch.setattr(sys, "argv", words[1:])
            runpy.run_module(words[1], run_name="__main__")
        else:  # Installing and benchmarking take too long.
            assert (
                program == "source"
                or (ROOT / (words[0] if program == "python" else program)).exists()
            )
    for code in blocks(page, "python"):
        exec(code, {})


def test_the_options_page_lists_exactly_the_options():
    general, components = (ROOT / "docs/options.md").read_text().split("## Components")
    config = yaml.safe_load((ROOT / "configs/train.yaml").read_text())
    del config["defaults"]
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
    for group in ("data", "objective", "generator", "critic"):
        for path in (ROOT / "configs" / group).iterdir():
            target = locate(yaml.safe_load(path.read_text())["_target_"], trust=False)
            assert listed.pop(f"{group}={path.stem}") == set(
                inspect.signature(target).parameters
            ) - {"spec"}
    assert not listed


@pytest.mark.parametrize(
    "package", ["", ".transport", ".transport.jax", ".objectives", ".models", ".data"]
)
def test_every_public_argument_is_documented(package):
    module = pytest.importorskip(f"wgan{package}")
    for name in module.__all__:
        target = getattr(module, name)
        if isinstance(target, type) and issubclass(target, BaseException | Function | Data):
            continue
        arguments = set(inspect.signature(target).parameters) - {"args", "kwargs"}
        assert arguments <= set(re.findall(r"\w+", target.__doc__)), name
        assert not target.__doc__.startswith(f"{name}("), name
