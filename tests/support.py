"""Helpers that several test modules share."""

import base64
import gzip
import io
import json
import os
import re
import struct
import subprocess
import sys
import zipfile
from pathlib import Path
from typing import get_args, get_type_hints

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.ndimage import gaussian_filter
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

from wgan.data import Spec, TableSource
from wgan.data._table.frames import to_frame

ROOT = Path(__file__).resolve().parents[1]
QUIET = ["log.gallery=false", "log.pictures=0", "evaluation.count=0", "device=cpu"]
SMALL_STYLE = "generator.width=0.05", "critic.width=8", "train.batch_size=8"
TABLE_TRANSPORT = "objective.terms.features.weight=1", "objective.terms.samples.weight=1"


def choices(group):
    return sorted(path.stem for path in (ROOT / "configs" / group).glob("*.yaml"))


OBJECTIVES = choices("objective")
KINDS = get_args(get_type_hints(Spec)["kind"])
ENVIRONMENT = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT / "tests"), *sys.path[1:]])}


def require(available, what):
    if not available:
        (pytest.fail if os.environ.get("WGAN_TEST_REQUIRE") else pytest.skip)(f"needs {what}")


def outside_data(name):
    path = Path(os.environ.get("WGAN_TEST_DATA", ROOT.parent / "shared/data"), name)
    require(path.exists(), f"{name} in the folder WGAN_TEST_DATA")
    return path


def command(module, *arguments, variables=(), **options):
    words = [sys.executable, "-m", module, *map(str, arguments)]
    return subprocess.run(
        words,
        capture_output=True,
        text=True,
        timeout=400,
        env=ENVIRONMENT | dict(variables),
        **options,
    )


def write_ome_slices(scan):
    """A file in `scan/` for each 24×24 plane, each of which describes the whole stack."""
    import tifffile

    parts = "".join(
        f'<TiffData FirstZ="{z}" IFD="0" PlaneCount="1"><UUID FileName="z{z:02}.ome.tif">'
        f"urn:uuid:{z}</UUID></TiffData>"
        for z in range(len(scan))
    )
    Path("scan").mkdir()
    for z, plane in enumerate(scan):
        described = (
            '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" '
            f'UUID="urn:uuid:{z}"><Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYZCT" '
            f'Type="uint8" SizeX="24" SizeY="24" SizeZ="{len(scan)}" SizeC="1" SizeT="1" '
            'PhysicalSizeX="0.5">'
            f'<Channel ID="Channel:0" SamplesPerPixel="1"/>{parts}</Pixels></Image></OME>'
        )
        tifffile.imwrite(f"scan/z{z:02}.ome.tif", plane, description=described, metadata=None)


def rows(run):
    return [json.loads(line) for line in Path(run, "metrics.jsonl").read_text().splitlines()]


def events(run, tag):
    """Every event with this tag as it lies on disk, without any purging."""
    files = sorted(Path(run, "tensorboard").iterdir())
    loaded = (event for file in files for event in LegacyEventFileLoader(str(file)).Load())
    return [(e.step, v) for e in loaded for v in e.summary.value if v.tag == tag]


def weights(run):
    saved = torch.load(max(Path(run, "checkpoints").glob("step-*.pt")), "cpu", weights_only=True)
    networks = [saved["average"], *saved["networks"].values()]
    return torch.cat([tensor.flatten() for network in networks for tensor in network.values()])


def blobs(count=400):
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 2, count)
    return rng.normal(size=(count, 3)) + 10 * labels[:, None], labels


def pictures(count=48, side=8, channels=3):
    return np.random.default_rng(0).integers(0, 256, (count, side, side, channels), np.uint8)


def walks(count=120, length=11):
    return np.random.default_rng(0).normal(size=(count, length, 2)).cumsum(1) * [1, 30] + [0, 900]


def maps(count=60, shape=(13, 20, 2)):
    return np.random.default_rng(0).uniform(270, 290, (count, *shape)).astype(np.float32)


def grains(shape, phases=3):
    """Regions of phases, of which any touches any."""
    noise = np.random.default_rng(0).normal(size=(phases, *shape))
    return gaussian_filter(noise, (0, *[2] * len(shape))).argmax(0)


def impacts(length=20_000, period=50.3):
    """Noise that bursts at a steady rate."""
    since = np.arange(length) % period
    return np.random.default_rng(0).normal(size=length) * (0.5 + 2 * np.exp(-since / 15))


def idx(array):
    return gzip.compress(
        struct.pack(f">I{array.ndim}I", 0x800 + array.ndim, *array.shape) + array.tobytes()
    )


def write_mnist(folder):
    """Four tiny files with MNIST's names; returns their contents."""
    files = {}
    for part in ("train", "t10k"):
        files[f"{part}-images-idx3-ubyte.gz"] = idx(pictures(20)[..., 0])
        files[f"{part}-labels-idx1-ubyte.gz"] = idx(np.zeros(20, np.uint8))
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return list(files.values())


def people(count=400):
    rng = np.random.default_rng(0)
    level = rng.integers(0, 3, count)
    return pd.DataFrame(
        {
            "id": np.arange(count) + 1000,
            "height": np.where(
                rng.random(count) < 0.1, np.nan, rng.normal(160 + 10 * level, 3).round(1)
            ),
            "gain": np.where(rng.random(count) < 0.8, 0, rng.integers(100, 9000, count)),
            "school": np.array(["basic", "=1+1", "<b>high</b>"])[level],
            "years": np.array([8, 12, 16])[level],
            "zip": rng.choice(["01234", "00501", "90210"], count),
            "member": rng.random(count) < 0.3,
            "joined": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(rng.integers(0, 900, count), "D"),
            "country": "Åland",
        }
    )


def some_data(kind, labelled=False):
    """Input for `wgan.fit`, and the overrides that go with it."""
    if kind == "table":
        return people(), ["data.label=member"] * labelled
    if kind in ("signals", "fields"):  # The signals have a continuous condition too.
        values, options = walks() if kind == "signals" else maps(), [f"data={kind}"]
        extras = {"label": np.arange(len(values)) % 2}
        if kind == "signals":
            extras["condition"] = values[:, 0]
        switches = [f"data.{name}=true" for name in extras]
        return ((values, *extras.values()), options + switches) if labelled else (values, options)
    values = blobs()[0] if kind == "points" else pictures()
    return ((values, np.arange(len(values)) % 2), ["data.label=true"]) if labelled else (values, [])


PAIRED = "given", "gaps", "past"
DEFAULTS = *KINDS, "ring", "mixture", "photographs", "texture", "volume", "sound", *PAIRED, "map"


def default_case(name, labelled=True):
    """As `some_data`, for each of the `DEFAULTS`."""
    section = grains((80, 80)), ["data=fields", "data.window=16"]
    others = {
        "ring": (None, []),
        "mixture": (None, ["data=gaussians8"]),
        "photographs": (pictures(side=32), [*SMALL_STYLE]),
        "texture": section,
        "volume": (section[0], [*section[1], "data.volume=true", "train.batch_size=2"]),
        "sound": (impacts(), ["data=signals", "data.window=128"]),
        "given": ((maps(), maps()[:, :, ::2]), ["data=fields", "data.given=true"]),
        "map": ((blobs()[0], 2 * blobs(300)[0] + 1), ["data.source=true"]),
        "gaps": (maps(), ["data=fields", "data.gaps=true"]),
        "past": (walks(1, 300)[0], ["data=signals", "data.window=6", "data.past=12"]),
    }
    return others.get(name) or some_data(name, labelled)


def drawn(table, count=2000, **options):
    """A table's loaded data, and samples of independent codes: what the codec alone ensures."""
    data = TableSource(**options)._load(Path(table) if isinstance(table, str) else table, None)
    rows, rng = data.codec.encode(data.train.values()), np.random.default_rng(0)
    blocks = rows.split([*map(len, data.spec.blocks), len(data.spec.blocks)], 1)
    mixed = torch.cat([block[rng.integers(len(rows), size=count)] for block in blocks], 1)
    values = data.codec(mixed, torch.randn(count, data.codec.noise_size), None).numpy()
    return data, to_frame(data.codec.columns, values)


def every_byte(path):
    """All that a file or folder holds, also within archives, gzip streams and base64 text."""
    files = [path] if Path(path).is_file() else sorted(Path(path).rglob("*"))
    return b"".join(_unpacked(Path(file).read_bytes()) for file in files if Path(file).is_file())


def _unpacked(content):
    parts = [content]
    if content.startswith(b"PK"):
        archive = zipfile.ZipFile(io.BytesIO(content))
        parts += [_unpacked(archive.read(name)) for name in archive.namelist()]
    elif content.startswith(b"\x1f\x8b"):
        parts.append(gzip.decompress(content))
    elif content.startswith(b"PAR1"):
        parts.append(pd.read_parquet(io.BytesIO(content)).to_csv().encode())
    for text in re.findall(rb"[A-Za-z0-9+/]{40,}", content):
        starts = (text[shift:] for shift in range(4))
        parts += [base64.b64decode(start[: len(start) // 4 * 4]) for start in starts]
    return b"".join(parts)


def holds(content, value):
    """Whether the bytes hold a text, or some numbers in a row as text, doubles or singles."""
    if isinstance(value, str):
        return value.encode() in content
    spellings = [np.asarray(value, kind).tobytes() for kind in ("<f8", "<f4")[: 1 + np.ndim(value)]]
    return any(spelling in content for spelling in [*spellings, str(value).encode()])
