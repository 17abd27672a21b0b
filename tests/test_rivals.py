"""The benchmarks' rivals use private parts of the package, so a change there can break them."""

import runpy

import numpy as np
import torch
from support import ROOT

from wgan.data import SignalSource


def test_flow_matching_runs_and_gives_signals_in_the_datas_units(tmp_path, monkeypatch):
    monkeypatch.setattr("wgan._runtime.machine.keep_freed_memory", lambda: None)
    rivals = runpy.run_path(str(ROOT / "scripts/_grid_rivals.py"))
    np.save(file := tmp_path / "signals.npy", np.random.default_rng(0).normal(50, 2, (200, 16)))
    design = rivals["Design"](widths=(4,), places_in_a_batch=64)
    sample, steps = rivals["flow_matching"](SignalSource(str(file)).load(), 0.3, 0, design)
    signals = sample(50, 2)
    assert steps > 0 and signals.shape == (50, 16)
    assert abs(signals.mean() - 50) < 2


def test_flow_matching_runs_and_gives_vectors_in_the_datas_units():
    rivals = runpy.run_path(str(ROOT / "scripts/_vector_rivals.py"))
    points = 50 + 2 * torch.randn(200, 3, generator=torch.Generator().manual_seed(0))
    torch.manual_seed(0)
    samples = rivals["whitened"](rivals["flow_matching"], points, points, 0.3)(100)
    assert samples.shape == (100, 3)
    assert abs(samples.mean() - 50) < 4
