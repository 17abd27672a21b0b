import copy
import gc
import itertools
import logging
import os
import runpy
import sys
import tempfile
import types

import pytest
import tiny_hub
import torch
from hydra.core.hydra_config import HydraConfig
from hypothesis import settings
from matplotlib.figure import Figure
from support import ENVIRONMENT, QUIET

import wgan
from wgan._config import compose, sources

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


# The workers take whole files, and end together if they take these first.
_SLOWEST = "test_processes", "test_kernels", "test_docs", "test_interruptions", "test_hydra"


def pytest_configure(config):
    cache = tempfile.TemporaryDirectory()
    config.add_cleanup(cache.cleanup)
    tiny_hub.write_cache(cache.name)
    for variables in (os.environ, ENVIRONMENT):
        variables.update(HF_HUB_CACHE=cache.name, HF_HUB_OFFLINE="1")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.stem not in _SLOWEST)


def pytest_collection_finish():
    """Full collections would otherwise take a tenth of the time, on what the libraries hold."""
    gc.freeze()
    gc.set_threshold(*gc.get_threshold()[:2], 100)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(os.environ, "no_proxy", "127.0.0.1,localhost")
    torch.manual_seed(0)
    HydraConfig.instance().cfg = None  # A sweep leaves its last job's behind.
    # Hydra's commands configure logging for good, onto the captured output of one test.
    level, handlers = logging.root.level, list(logging.root.handlers)
    yield
    logging.root.setLevel(level)
    logging.root.handlers[:] = handlers


_COMPOSED = {}


@pytest.fixture(autouse=True)
def _composed_once(request, monkeypatch):
    """Hydra takes most of a tiny run's time, and the built-in files never change."""
    afresh = compose._compose

    def remembered(name, arguments):
        if sources._MoreFolders.folders:
            return afresh(name, arguments)
        if (key := (name, *arguments)) not in _COMPOSED:
            _COMPOSED[key] = afresh(name, arguments)
        return copy.deepcopy(_COMPOSED[key])

    if request.path.name not in ("test_hydra.py", "test_options.py"):
        monkeypatch.setattr(compose, "_compose", remembered)


@pytest.fixture(autouse=True)
def _rough_figures(request, monkeypatch):
    """Laying a figure out takes most of a gallery's time. Every line is still drawn."""
    save = Figure.savefig

    def roughly(figure, *arguments, **options):
        figure.set_layout_engine("none")
        for axes in figure.axes:
            axes.set_axis_off()
        save(figure, *arguments, **options, dpi=20)

    if request.path.name not in ("test_browser.py", "test_figures.py"):
        monkeypatch.setattr(Figure, "savefig", roughly)


@pytest.fixture
def fit(tmp_path):
    """`wgan.fit` for a few quiet steps in a new folder; later overrides win."""
    numbers = itertools.count()

    def call(data=None, *overrides, **options):
        run = tmp_path / f"run{next(numbers)}"
        small = [f"run={run}", "train.steps=3", "train.batch_size=16"]
        return wgan.fit(data, [*QUIET, *small, *overrides], **options)

    return call


@pytest.fixture
def call(monkeypatch):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_module(f"wgan.{name}", run_name="__main__")

    return run


@pytest.fixture
def tiny_network(tmp_path):
    return tiny_hub.write_network(tmp_path / "tiny")


@pytest.fixture
def own(monkeypatch):
    """The `_target_` under which a class of a test module can be imported."""
    module = types.ModuleType("users_module")
    monkeypatch.setitem(sys.modules, module.__name__, module)

    def publish(target):
        setattr(module, target.__name__, target)
        return f"{module.__name__}.{target.__name__}"

    return publish
