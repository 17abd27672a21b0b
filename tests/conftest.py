import itertools
import os

import pytest
import torch
from hypothesis import settings
from support import QUIET

import wgan

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(os.environ, "no_proxy", "127.0.0.1,localhost")
    torch.manual_seed(0)


@pytest.fixture
def fit(tmp_path):
    """`wgan.fit` for a few quiet steps in a new folder; later overrides win."""
    numbers = itertools.count()

    def call(data=None, *overrides, **options):
        run = tmp_path / f"run{next(numbers)}"
        small = [f"run={run}", "train.steps=3", "train.batch_size=16"]
        return wgan.fit(data, [*QUIET, *small, *overrides], **options)

    return call
