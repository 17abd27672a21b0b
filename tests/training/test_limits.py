"""What cannot fit is refused before it takes the memory or the time."""

import types
from pathlib import Path

import numpy as np
import psutil
import pytest
from support import blobs, people, pictures

from wgan import WganError
from wgan.data import TableSource
from wgan.data._files.tables import files


@pytest.fixture(autouse=True)
def _two_gigabytes(monkeypatch):
    memory = types.SimpleNamespace(available=2 * 10**9, total=8 * 10**9)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (None, "train.batch_size=1000000", "transport problem.*Lower train.batch_size"),
        (None, "train.batch_size=1000000 objective=wgan_qc", "Lower train.batch_size"),
        (None, "train.batch_size=1000000 objective=wgan_gp", "train.chunk_size"),
        (pictures(), "train.batch_size=1e8 objective=wgan_gp train.chunk_size=8", "batch_size"),
        (None, "generator.width=1000000", "generator.width=1000000"),
        (None, "generator=mlp generator.widths=[20000,20000]", "generator.widths="),
        (pictures(), "critic.width=1000000", "critic.width=1000000"),
        (people(), "generator.width=1000000", "generator.width=1000000"),
    ],
    ids=range(8),
)
def test_a_size_that_cannot_fit_is_named_before_anything_is_written(fit, data, options, message):
    with pytest.raises(WganError, match=message):
        fit(data, *options.split())
    assert not list(Path().iterdir())


def test_a_large_batch_that_fits_is_trained(fit):
    assert fit(None, "train.batch_size=4096", "objective=wgan_gp", "train.steps=1").step == 1


@pytest.mark.parametrize(
    ("data", "formats"),
    [(None, ".npy .csv .png"), (pictures(), ".npy .png /"), (people(), ".csv .parquet")],
    ids=["points", "images", "table"],
)
def test_more_samples_than_there_is_room_for(fit, data, formats):
    run = fit(data)
    with pytest.raises(WganError, match="Lower n"):
        run.sample(10**12)
    for suffix in formats.split():
        with pytest.raises(WganError, match="Lower n"):
            run.write_samples(f"out/a{suffix}", 10**14)
    assert not Path("out").exists()


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "\n\n\n"])
def test_rows_are_counted_before_they_are_parsed(monkeypatch, end):
    monkeypatch.setattr("wgan.data._files.tables.sheet.MAX_ROWS", 10)
    lines = ["a,b", *(f'{row},"x\n{row % 2}"' for row in range(11))]
    Path("t.csv").write_bytes(end.join(lines[:-1]).encode())
    assert len(TableSource("t.csv").load().train.store) == 10
    Path("t.csv").write_bytes(end.join(lines).encode())
    monkeypatch.delattr(files, "_decode")
    with pytest.raises(WganError, match="over the limits"):
        TableSource("t.csv").load()


@pytest.mark.parametrize("values", [blobs()[0], pictures() / 255], ids=["points", "images"])
def test_a_fault_in_an_array_names_the_argument(fit, values):
    values[3, 1] = np.nan
    with pytest.raises(WganError, match=r"^`data` has .*non-finite"):
        fit(values)
