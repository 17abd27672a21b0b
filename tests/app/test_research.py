import dataclasses
import shutil

import numpy as np
import pytest
import torch
from support import KINDS, ROOT, blobs, choices, pictures, rows, some_data, weights
from torch import nn

import wgan
from wgan import WganError
from wgan._kinds._points import figures
from wgan._kinds.base import Subject
from wgan._plots import style
from wgan.objectives import Loss, Objective


@pytest.mark.parametrize("kind", KINDS)
def test_the_networks_are_open(fit, kind):
    data, options = some_data(kind)
    run = fit(data, *options, "objective=wgan_gp", "evaluation.count=1", "evaluation.use=last")
    noise = torch.randn(6, run.generator.noise_size)
    samples = run.generate(noise)
    assert samples.shape == run.sample(6).shape and type(samples) is type(run.sample(6))
    if kind in ("points", "signals", "fields"):
        direct = run.critic(run._trained.kind.codec.encode(samples), None).score
        np.testing.assert_allclose(run.score(samples), direct, atol=1e-5)
        np.testing.assert_array_equal(run.generate(noise.numpy()), samples)
    assert run.score(data[:7]).shape == (7,)
    assert run.history()["step"].tolist() == [1, 2, 3]
    assert run.validation_score == rows(run.path)[-1]["validation/score"]
    for call in (lambda: run.generate(noise[:, 1:]), lambda: run.score(np.ones((2, 77)))):
        with pytest.raises(WganError, match="Give"):
            call()


@pytest.mark.parametrize("objective", ["wgan_gp", "critic_sinkhorn"])
def test_real_samples_score_higher_than_a_poor_generators(fit, objective):
    points = blobs()[0]
    options = f"objective={objective}", "generator=mlp", "optimizer.lr=1e-9", "train.steps=80"
    run = fit(points, *options)
    assert (run.score(points) > np.median(run.score(run.sample(400)))).mean() > 0.9


def test_conditions_and_a_missing_critic_are_asked_for(fit):
    points, labels = blobs()
    run = fit((points, labels), "data.label=true", "objective=wgan_gp")
    samples = run.generate(torch.randn(4, run.generator.noise_size), label=[0, 1, 1, 0])
    assert (samples.mean(1) > 5).tolist() == [False, True, True, False]
    assert run.score(points, labels)[5] == pytest.approx(
        run.score(points[5:6], labels[5])[0], abs=1e-5
    )
    with pytest.raises(WganError, match="label="):
        run.score(points)
    plain = fit(points, "generator=residual")
    assert plain.critic is None and plain.validation_score > 0
    with pytest.raises(WganError, match="no critic"):
        plain.score(points)


def test_a_callback_sees_each_validation_and_can_stop_the_run(fit):
    seen = {}

    def watch(step, row):
        seen[step] = row["validation/score"] + row["loss/generator"]
        return np.False_ if len(seen) == 2 else None

    run = fit(None, "train.steps=16", "evaluation.count=4", callback=watch)
    assert run.step == 4 == len(rows(run.path))
    logged = run.history().dropna().set_index("step")
    assert seen == pytest.approx((logged["validation/score"] + logged["loss/generator"]).to_dict())


def test_init_starts_from_the_others_weights(fit):
    images, still = pictures(200), ["optimizer.lr=1e-9", "optimizer.critic_lr=1e-9"]
    first = fit(images, "optimizer.warmup=0", "seed=1")
    same = fit(images, f"init={first.path}", *still)
    np.testing.assert_allclose(same.sample(9), first.sample(9), atol=1)
    other = fit(images // 2, f"init={first.path}", *still)
    for name in ("generator", "critic"):
        for old, new in zip(*(getattr(r, name).parameters() for r in (first, other)), strict=True):
            torch.testing.assert_close(new, old)
    assert torch.equal(other.generator.axes, first.generator.axes)
    assert not torch.equal(other.generator.prior.centres, first.generator.prior.centres)
    shutil.rmtree(first.path)
    assert wgan.fit(images, [f"run={same.path}", "resume=true", "train.steps=4"]).step == 4
    with pytest.raises(
        WganError, match=r"generator's \S+ is \(128, 64\) there, and \(8, 64\) here"
    ):
        fit(images, f"init={same.path}", "generator.hidden=8")


class Learning(Objective):
    def __init__(self):
        self.aim = nn.Parameter(torch.randn(()) / 100)
        self.register_buffer("total", torch.zeros(()))

    def generator_loss(self, real, fake):
        self.total = self.total + self.step
        value = (self.aim - 3).square() + (fake.samples.mean() - self.aim.detach()).square()
        return Loss(value, {"aim": self.aim, "total": self.total})


@dataclasses.dataclass
class LearningRecord(Learning):
    def __post_init__(self):
        Learning.__init__(self)


@pytest.mark.parametrize("objective", [Learning, LearningRecord])
def test_an_objectives_weights_are_trained_and_saved(fit, own, objective):
    options = "objective=critic_emd", f"objective._target_={own(objective)}", "optimizer.lr=0.1"
    run = fit(None, *options, "optimizer.warmup=0", "train.steps=6", "checkpoint.every=3").path
    assert [row["total"] for row in rows(run)] == [0, 1, 3, 6, 10, 15]
    assert (np.diff([row["aim"] for row in rows(run)]) > 0.02).all()
    shutil.copytree(run, "copy", ignore=shutil.ignore_patterns("step-000000006.pt"))
    wgan.fit(None, ["run=copy", "resume=true", "trust=true"])
    assert torch.equal(weights(run), weights("copy"))
    assert wgan.load(run).gallery().exists()  # As before, that needs no trust in the objective.


@pytest.mark.parametrize("name", choices("optimizer"))
def test_the_optimiser_group_is_its_name(fit, name):
    decay = "optimizer.weight_decay=0.1"
    by_group, by_name = (
        fit(None, f"{key}={name}", decay) for key in ("optimizer", "optimizer.name")
    )
    assert torch.equal(weights(by_group.path), weights(by_name.path))


def test_ones_own_optimiser_needs_trust_to_resume(fit):
    conf = ROOT / "docs/example/conf"
    run = fit(None, "optimizer=momentum", config_dir=conf).path
    saved = torch.load(max(run.glob("checkpoints/step-*")))["optimizers"]["generator"]
    assert set(saved[0]) == {"momentum_buffer"} and len(wgan.load(run).sample(2)) == 2
    more = [f"run={run}", "resume=true", "train.steps=4"]
    with pytest.raises(WganError, match=r"torch\.optim\.SGD.*trust=true"):
        wgan.fit(None, more)
    assert wgan.fit(None, [*more, "trust=true"]).step == 4
    with pytest.raises(WganError, match=r"Did you mean optimizer\.momentum"):
        fit(None, "optimizer=momentum", "optimizer.momentun=1", config_dir=conf)


def test_the_gallery_draws_the_runs_own_gradient(fit):
    run = fit(None, "experiment=pot_example")
    trained = run._trained
    subject = Subject(trained.sampler, None, {}, trained.critic, trained.objective)
    x, y = torch.tensor([[0.0, 0], [5, 0]]), torch.tensor([[4.0, 1], [0, 2]])
    assert figures._gradient(subject, x, y, None).tolist() == [[-1, 1], [0, 2]]
    assert "exact transport cost" in run.gallery().read_text()


def test_cut_labels_stay_apart():
    labels = style.shorten_apart(["Upper East Side North", "Upper East Side South", "Soho"], 14)
    assert labels == ["Uppe…ide North", "Uppe…ide South", "Soho"]


@pytest.mark.parametrize("use", ["evaluate", "gallery"])
def test_samples_that_are_not_finite_are_named(fit, use):
    run = fit(None, "generator=mlp")
    run.generator.layers[-1].bias.fill_(torch.inf)
    with pytest.raises(WganError, match="not finite"):
        getattr(run, use)()
