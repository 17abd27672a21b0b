"""Sampling, validation, evaluation and the gallery of a run whose generator is on a device."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest
import torch
from pretend_gpu import DEVICE, PretendGpu
from support import DEFAULTS, default_case

import wgan
from wgan._app import trained
from wgan._training.monitoring.validation import validator_for

LIKE_ANOTHER = "ring", "mixture", "signals", "texture", "gaps"


def on_the_device(run, data, monkeypatch):
    monkeypatch.setattr(trained, "choose_device", lambda name: DEVICE)
    monkeypatch.setattr(torch, "autocast", mock.MagicMock())  # It does not know the device.
    return wgan.load(run.path, data=data)


def results(run):
    own = run._trained
    critic = own.critic()[0] if own.config["choices"]["critic"] == "dino" else None
    found = {
        "validation": validator_for(
            own.sampler, own.data, own.config["evaluation"]["score"], critic
        ).score()
    }
    metrics = run.evaluate(24, network=None)["metrics"]
    return found | {name: metric["value"] for name, metric in metrics.items()}


@pytest.mark.parametrize("name", [name for name in DEFAULTS if name not in LIKE_ANOTHER])
def test_it_scores_as_on_the_cpu(fit, monkeypatch, name):
    data, options = default_case(name)
    run = fit(data, *options, "train.steps=1")
    expected = results(run)
    with PretendGpu() as device:
        moved = on_the_device(run, data, monkeypatch)
        assert results(moved) == pytest.approx(expected, rel=0.02, abs=0.02)
    assert device.used & {"sort", "topk"}


@pytest.mark.parametrize("name", ["points", "table", "images", "texture", "given"])
def test_larger_passes_give_the_same_samples(fit, monkeypatch, name):
    data, options = default_case(name)
    run = fit(data, *options, "train.steps=1")
    requests = {
        "texture": [{"n": 400}, {"n": 1, "size": (300, 40)}],
        "given": [{"n": 5, "given": data[1]}] if name == "given" else [],
    }.get(name, [{"n": 9000}])
    expected = [run.sample(**request) for request in requests]
    with PretendGpu():
        moved = on_the_device(run, data, monkeypatch)
        found = [moved.sample(**request) for request in requests]
        assert moved._trained.sampler.device == DEVICE
        if name == "points":
            assert moved.gallery().exists()
            assert moved.generator(torch.zeros(2, 4), torch.zeros(2).long()).is_cpu
    for got, wanted in zip(found, expected, strict=True):
        if name == "table":
            pd.testing.assert_frame_equal(got, wanted)
        else:
            assert np.isclose(got, wanted, atol=1e-4).mean() > 0.9999
