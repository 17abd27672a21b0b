"""What every objective in configs/ must do."""

import numpy as np
import pytest
import torch
from support import OBJECTIVES, blobs, rows, some_data, weights


@pytest.mark.parametrize("kind", ["points", "images", "table"])
@pytest.mark.parametrize("objective", OBJECTIVES)
def test_chunks_do_not_change_the_update(fit, objective, kind):
    data, options = some_data(kind, labelled=kind != "images")
    # A large eps makes Adam linear in the gradient, so rounding is not blown up to a full step.
    options += [f"objective={objective}", "optimizer.eps=1", "optimizer.warmup=0", "train.steps=2"]
    whole, chunked = (fit(data, *options, f"train.chunk_size={size}").path for size in ("null", 7))
    torch.testing.assert_close(weights(whole), weights(chunked), atol=2e-5, rtol=1e-4)
    for first, second in zip(rows(whole), rows(chunked), strict=True):
        keys = [key for key in first if key.startswith(("loss/", "gradient_norm/"))]
        assert [first[k] for k in keys] == pytest.approx(
            [second[k] for k in keys], rel=5e-3, abs=1e-4
        )
        assert all(first[key] > 0 for key in keys if key.startswith("gradient_norm/"))
        assert ("loss/critic" in first) == (objective not in ("emd", "sinkhorn", "drift"))


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_it_learns(fit, objective):
    points, _ = blobs()
    options = (
        f"objective={objective}",
        "generator=mlp",
        "train.batch_size=32",
        f"train.steps={1000 if objective == 'wgan_clip' else 250}",
    )
    samples = fit(points[:, :2], *options).sample(1000)
    # An untrained generator sits at the mean, 5, far from both clusters.
    assert np.abs(samples - 5).mean() > 2.5 and 0.2 < (samples[:, 0] > 5).mean() < 0.8
    assert np.abs(samples - 5).mean() < 8


@pytest.mark.parametrize("objective", ["critic_drift", "wgan_gp"])
def test_it_learns_images(fit, objective):
    stripes = np.tile(np.array([30, 220], np.uint8), (8, 4))
    patterns = np.stack([stripes, stripes.T])[..., None]
    options = f"objective={objective}", "generator.width=16", "generator.hidden=32"
    samples = fit(np.repeat(patterns, 50, 0), *options, "train.steps=300").sample(200)
    errors = np.abs(samples[:, None].astype(float) - patterns).mean((2, 3, 4))
    # The mean of the two patterns is 47 from each.
    assert np.median(errors.min(1)) < 30 and 0.25 < errors.argmin(1).mean() < 0.75
