import copy
import functools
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
from sklearn.ensemble import HistGradientBoostingClassifier
from support import ENVIRONMENT, QUIET

import wgan
from wgan._config import compose, sources

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


# The workers take whole files. They end together if they take these first, of which the earliest
# compile the solvers for the processes that the later ones start.
_SLOWEST = ["docs", "kernels", "textures", "numerics", "processes", "interruptions", "hydra"]
# These ask that an evaluation works, or that it tells plain cases apart.
_COARSE = "docs", "odd_data", "on_a_device", "textures", "browser", "verdict", "commands", "leaks"
_COARSE += "netcdf", "simulation"


def _topic(test):
    return test.path.stem.removeprefix("test_")


def pytest_configure(config):
    cache = tempfile.TemporaryDirectory()
    config.add_cleanup(cache.cleanup)
    tiny_hub.write_cache(cache.name)
    for variables in (os.environ, ENVIRONMENT):
        variables.update(HF_HUB_CACHE=cache.name, HF_HUB_OFFLINE="1")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: [*_SLOWEST, _topic(item)].index(_topic(item)))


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

    if _topic(request) not in ("hydra", "options"):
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

    if _topic(request) not in ("browser", "figures"):
        monkeypatch.setattr(Figure, "savefig", roughly)


@pytest.fixture(autouse=True)
def _coarse_evaluations(request, monkeypatch):
    if _topic(request) in _COARSE:
        trees = functools.partial(HistGradientBoostingClassifier, max_bins=7, max_leaf_nodes=6)
        monkeypatch.setattr("sklearn.ensemble.HistGradientBoostingClassifier", trees)
        monkeypatch.setattr("wgan._kinds.unpaired._MOST_SEARCHED", 1000)
        monkeypatch.setattr("wgan._kinds._grids.microstructure._LARGE", {2: 96, 3: 32})
        monkeypatch.setattr("wgan._kinds.copying._KEPT_VALUES", 2**20)
        monkeypatch.setattr("wgan._metrics.neighbours.quick_search", lambda split: 1000)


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
