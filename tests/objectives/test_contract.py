"""What every objective in configs/ must do."""

import itertools

import numpy as np
import pytest
import torch
from support import KINDS, OBJECTIVES, ROOT, TABLE_TRANSPORT, blobs, rows, some_data, weights

from wgan import WganError
from wgan._config import build, compose, overrides
from wgan._runs.folder import RunFolder
from wgan.objectives import Batch

# Every objective on one kind, and the default on all.
PAIRINGS = {*zip(OBJECTIVES, itertools.cycle(KINDS)), *(("critic_drift", kind) for kind in KINDS)}


@pytest.mark.parametrize(("objective", "kind"), sorted(PAIRINGS))
def test_chunks_do_not_change_the_update(fit, objective, kind):
    data, options = some_data(kind, labelled=kind not in ("images", "fields"))
    # A large eps makes Adam linear in the gradient, so rounding is not blown up to a full step.
    options += ["optimizer.name=adam", "optimizer.eps=1", "optimizer.warmup=0"]
    options += [f"objective={objective}", "train.steps=2"]
    whole, chunked = (fit(data, *options, f"train.chunk_size={size}").path for size in ("null", 7))
    torch.testing.assert_close(weights(whole), weights(chunked), atol=2e-5, rtol=1e-4)
    trained = build.settings(RunFolder.existing(whole).config(), trust=False).objective
    for first, second in zip(rows(whole), rows(chunked), strict=True):
        keys = [key for key in first if key.startswith(("loss/", "gradient_norm/"))]
        assert [first[k] for k in keys] == pytest.approx(
            [second[k] for k in keys], rel=5e-3, abs=1e-4
        )
        assert all(first[key] > 0 for key in keys if key.startswith("gradient_norm/"))
        assert ("loss/critic" in first) == (trained.critic_role is not None)


def in_the_gap(points):
    """The share of points in the middle third between the two clusters."""
    return (np.abs(points.mean(1) - 5) < 10 / 6).mean()


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_it_learns_two_clusters(fit, objective):
    # Wide enough that neither column follows closely from the other, which a fit would find.
    points = blobs()[0][:, :2] + np.random.default_rng(1).normal(0, 1.1, (400, 2))
    has_score = objective.startswith("wgan")  # Such a game is slower, and more delicate.
    pace = ["train.steps=800"] if has_score else ["train.steps=400", "optimizer.lr=0.005"]
    options = f"objective={objective}", "generator=mlp", "train.batch_size=64"
    samples = fit(points, *options, *pace).sample(1000)
    gaussian = np.random.default_rng(0).multivariate_normal(points.mean(0), np.cov(points.T), 1000)
    assert in_the_gap(samples) < 0.5 * in_the_gap(gaussian)
    for centre in (0, 10):
        assert (np.linalg.norm(samples - centre, axis=1) < 3.5).mean() > 0.3


def test_the_manuals_objective_respects_classes_and_learned_weights(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "docs/example")
    from mine import Cityblock

    labels, weights = torch.tensor([0, 0, 1, 1]), torch.ones(4, requires_grad=True)
    real = Batch(torch.tensor([[0.0], [1], [9], [9]]), labels)
    fake = Batch(torch.tensor([[9.0], [5], [0], [0]]), labels, weights)
    loss = Cityblock().generator_loss(real, fake).solve()
    (gradient,) = torch.autograd.grad(loss, weights)
    assert loss == (13 + 18) / 4 and gradient.tolist() == pytest.approx([0.5, -0.5, 0, 0])


@pytest.mark.parametrize("objective", ["critic_drift", "wgan_gp"])
def test_it_learns_images(fit, objective):
    stripes = np.tile(np.array([30, 220], np.uint8), (8, 4))
    patterns = np.stack([stripes, stripes.T])[..., None]
    options = f"objective={objective}", "generator.width=16", "generator.hidden=32"
    samples = fit(np.repeat(patterns, 50, 0), *options, "train.steps=300").sample(200)
    errors = np.abs(samples[:, None].astype(float) - patterns).mean((2, 3, 4))
    # The mean of the two patterns is 47 from each.
    assert np.median(errors.min(1)) < 30 and 0.25 < errors.argmin(1).mean() < 0.75


@pytest.mark.parametrize("kind", KINDS)
def test_each_term_is_logged_and_can_be_left_out(fit, kind):
    data, options = some_data(kind)
    options += ["train.steps=2", "optimizer.warmup=0"]  # A flow has nothing to teach at first.
    options += [*TABLE_TRANSPORT, "objective.transport_every=1"] * (kind == "table")
    run = fit(data, *options)
    terms, row = run._trained.config["objective"]["terms"], rows(run.path)[-1]
    parts = {name: term["weight"] * row[f"loss/{name}"] for name, term in terms.items()}
    assert len(terms) > 1 and sum(parts.values()) == pytest.approx(row["loss/generator"], abs=1e-4)
    for name in terms:
        without = rows(fit(data, *options, f"objective.terms.{name}.weight=0").path)[-1]
        assert f"loss/{name}" not in without
        assert without["gradient_norm/generator"] != row["gradient_norm/generator"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["objective.terms.scor.weight=0"], "no term 'scor'. Did you mean score"),
        (["objective.terms.score.wieght=0"], "objective.terms.score.wieght is not an option"),
        (["objective.terms.score.weight=-1"], "objective.terms.score.weight=-1 is not valid"),
        (["objective.score_weight=0"], "Did you mean objective.terms.score.weight"),
        (["objective=emd", "objective.terms.emd.weight=0"], "The loss has no term"),
    ],
)
def test_mistakes_in_the_terms(fit, options, message):
    with pytest.raises(WganError, match=message):
        fit(None, *options)


def test_a_new_term_is_one_class_and_one_line(fit, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "docs/example")
    run = fit(None, "experiment=with_means", config_dir=ROOT / "docs/example/conf")
    assert all({"loss/means", "loss/samples", "loss/score"} <= row.keys() for row in rows(run.path))


def test_another_generator_keeps_an_objectives_tuning_for_vectors():
    given = ["data=array", "objective=wgan_clip", "generator=mlp", "recipe=vectors_without_flow"]
    assert compose.compose(overrides.parse(given))["objective"]["clip"] == 0.1
