"""Programs written against release 0.1.0. Every later release must run them unchanged."""

import dataclasses
import inspect
import pkgutil
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from support import QUIET, ROOT, blobs, people, pictures, rows, write_mnist
from torch import nn

import wgan
from wgan import data, models, objectives, transport

RELEASE = ROOT / "tests/fixtures/release-1"
SIGNATURES = yaml.safe_load((RELEASE / "signatures.yaml").read_text())
OPTIONS = yaml.safe_load((RELEASE / "options.yaml").read_text())


@pytest.mark.parametrize("name", SIGNATURES)
def test_every_released_call_still_binds(name):
    if ".jax." in name:
        pytest.importorskip("jax", reason="needs the jax extra")
    target, released = pkgutil.resolve_name(name), SIGNATURES[name].split()
    assert callable(target)
    if not released:
        return
    signature = inspect.signature(target)
    signature = signature.replace(
        parameters=[each for each in signature.parameters.values() if each.name != "self"]
    )
    by_position = [
        word.rstrip("=") for word in released if not word.endswith(":") and "*" not in word
    ]
    by_name = {word.rstrip("=:"): None for word in released if "*" not in word}
    required = [word for word in released if word.isidentifier()]
    assert list(signature.parameters)[: len(by_position)] == by_position
    signature.bind_partial(*by_position)
    signature.bind_partial(**by_name)
    assert all(
        each.default is not each.empty or each.kind is each.VAR_KEYWORD
        for key, each in signature.parameters.items()
        if key not in required and name != "wgan.transport.Solution"
    )


@pytest.mark.parametrize("choice", OPTIONS)
def test_every_released_option_trains(fit, choice, request):
    np.save("points.npy", blobs()[0])
    np.save("images.npy", pictures())
    people().to_csv("people.csv", index=False)
    write_mnist(Path())
    images = ["data=images", "data.path=images.npy"]
    table = ["data=table", "data.path=people.csv"]
    inputs = {
        "data=array": ["data.path=points.npy"],
        "data=mnist": ["data.path=."],
        "data=fashion_mnist": ["data.path=."],
        **dict.fromkeys(["data=table", "generator=table"], table),
        **dict.fromkeys(["data=images", "generator=conv", "generator=resnet"], images),
        **dict.fromkeys(["critic=conv", "critic=resnet", "critic=pretrained"], images),
    }.get(choice, [])
    if choice == "critic=pretrained":
        inputs = [*inputs, f"critic.network={request.getfixturevalue('tiny_network')}"]
    run = fit(None, choice, *OPTIONS[choice], *inputs, *QUIET, "train.steps=2")
    assert run.step == 2 and len(run.sample(3)) == 3


@pytest.mark.parametrize(
    "options",
    [
        "generator.components=64 generator.width=8 objective.sample_weight=1",
        "data=array data.path=points.npy generator.components=4 objective.independent=false",
        "data=array data.path=points.npy critic.widths=[8] objective.sample_cost=cityblock",
        "data=images data.path=images.npy objective.hidden_weight=1 generator.normalise=true",
        "optimizer.name=adam optimizer.schedule=cosine evaluation.use=best evaluation.count=1",
        "optimizer.name=soap optimizer.schedule=linear recipe=points train.precision=bfloat16",
    ],
)
def test_options_of_the_released_defaults_need_no_choice(fit, options):
    np.save("points.npy", blobs()[0])
    np.save("images.npy", pictures())
    assert np.isfinite(fit(None, *options.split()).sample(3)).all()


def test_every_option_of_the_commands(call, capsys):
    Path("conf/experiment").mkdir(parents=True)
    Path("conf/experiment/mine.yaml").write_text("# @package _global_\nseed: 7\n")
    call("train", "--cfg", "job", "--config-dir", "conf", "experiment=mine")
    assert yaml.safe_load(capsys.readouterr().out)["seed"] == 7
    people().to_csv("a.csv", index=False)
    table = "data=table", "data.path=a.csv", "data.label=member", "train.steps=2"
    call("train", "--multirun", "-cd", "conf", "run=s", "seed=0,1", *table, *QUIET)
    Path("a.csv").rename("b.csv")
    run = "run=s/1-seed=1", "checkpoint=last", "trust=true"
    call("sample", *run, "n=5", "seed=1", "out=out.csv", "label=True", "device=cpu")
    scoring = "n=30", "seed=1", "against=b.csv", "network=null", "target=school", "device=cpu"
    call("evaluate", *run, *scoring, "data.path=b.csv")
    call("gallery", *run, "format=svg", "data.path=b.csv")
    call("export", *run, "out=out.pt2")
    written = "out.csv out.pt2.json s/1-seed=1/evaluation.json s/1-seed=1/gallery/columns-1.svg"
    assert all(Path(name).stat().st_size for name in written.split())


def test_the_transport_layer():
    x, y = torch.zeros(2, 1, requires_grad=True), torch.full((2, 1), 3.0)
    for loss in (transport.emd, transport.sinkhorn, transport.sinkhorn_divergence):
        assert loss(x, y).shape == () and loss(x, y).item() == pytest.approx(9)
    for solve in (transport.solve_emd, transport.solve_sinkhorn):
        found = solve(x, y)
        assert isinstance(found, transport.Solution) and found.converged is True
        assert (type(found.iterations), type(found.residual)) == (int, float)
        assert (found.value.shape, found.f.shape, found.g.shape) == ((), (2,), (2,))
        assert found.plan.shape == (2, 2) and found.plan.dtype == torch.float32
    value = transport.ValFunction.apply(torch.tensor(1.0), False, x, y)
    assert torch.equal(torch.autograd.grad(value, x)[0], y)
    report = transport.check_gradients(lambda x: transport.set_gradients(x.sum(), x, x * 0 + 1), x)
    assert isinstance(report, transport.GradientReport) and report and not report.leaked_bytes
    assert issubclass(transport.ConvergenceError, RuntimeError)
    assert issubclass(transport.ConvergenceWarning, RuntimeWarning)
    assert issubclass(wgan.WganError, ValueError)


class Doubled(objectives.CriticSinkhorn):
    def generator_loss(self, real, fake):
        loss = super().generator_loss(real, fake)
        logged = {**loss.statistics, "mine/iterations": loss.statistics["solver/iterations"]}
        return dataclasses.replace(loss, value=2 * loss.value, statistics=logged)


class Penalised(objectives.Objective):
    critic, critic_steps, batches, generator_needs_real = "score", 2, 1, False

    def __init__(self, cost):
        self.cost = cost

    def generator_loss(self, real, fake):
        cost = transport.emd(fake.samples, real.samples, cost=self.cost)
        return objectives.Loss(value=cost - fake.mean_score(), statistics={"mine/cost": cost})

    def critic_loss(self, real, fake):
        penalty = objectives.GradientPenalty(real.samples, torch.zeros(len(real.samples)), 1.0)
        return objectives.Loss(fake.mean_score() - real.mean_score(), {}, penalty)


class Linear(models.Generator):
    noise_size = 3

    def __init__(self, spec, **ignored):
        super().__init__()
        self.layer = nn.Linear(3, spec.shape[0])

    def initialise(self, samples, labels):
        assert labels.dtype == torch.int64 and len(labels) == len(samples)

    def forward(self, noise, labels):
        return self.layer(noise) + labels[:, None]

    def log_prior(self, noise, labels):
        return super().log_prior(noise, labels)

    def log_likelihood(self, samples, labels):
        return -(samples - self.layer.bias).square().sum(1)


class Judge(models.Critic):
    def __init__(self, spec, **ignored):
        super().__init__()
        self.layer = nn.Linear(spec.shape[0], 4)

    def forward(self, samples, labels):
        features = self.layer(samples).tanh()
        return models.Verdict(features.sum(1) * (1 + labels), features)


class Blobs(data.DataSource):
    def __init__(self, **ignored):
        pass

    def load(self):
        return data.from_points(*blobs(), holdout=0.2, standardise=False)


def test_a_subclass_changes_a_built_in_loss(fit, own):
    plain, doubled = (
        rows(fit(None, "objective=critic_sinkhorn", *extra).path)[0]
        for extra in ([], [f"objective._target_={own(Doubled)}"])
    )
    for key in ("loss/generator", "loss/critic", "gradient_norm/critic"):
        assert doubled[key] == pytest.approx(2 * plain[key], rel=1e-3)
    assert doubled["mine/iterations"] == plain["solver/iterations"]


def test_components_of_ones_own(fit, own):
    targets = {"objective": Penalised, "generator": Linear, "critic": Judge, "data": Blobs}
    options = [f"{group}._target_={own(target)}" for group, target in targets.items()]
    run = fit(None, "objective=emd", "train.likelihood_weight=1", "evaluation.count=1", *options)
    last = rows(run.path)[-1]
    assert last["loss/generator"] > last["mine/cost"] > 0 and last["gradient_norm/critic"] > 0
    assert isinstance(run, wgan.Run) and run.classes == ("0", "1")
    assert run.sample(2, 0, 1).shape == (2, 3)


def test_objectives_networks_and_sources_work_outside_a_run():
    spec = data.Spec("points", (3,), ("a", "b"), (0.5, 0.5))
    labels, critic = torch.arange(8) % 2, models.MlpCritic(spec)
    generator = models.MixtureGenerator(spec)
    made = generator(torch.randn(8, generator.noise_size), labels)
    real, fake = (
        objectives.Batch(samples, labels, None, *critic(samples, labels))
        for samples in (torch.randn(8, 3), made)
    )
    built_in = (
        "CriticDrift CriticEmd CriticSinkhorn Drift Emd OtGan Sinkhorn WganClip WganGp WganQc"
    )
    for name in built_in.split():
        objective = getattr(objectives, name)()
        for loss in objective.both_losses(real, fake):
            assert loss.value.shape == () and loss.value.isfinite() and loss.value.requires_grad
    loaded = data.from_images(pictures(), size=4, holdout=0.2), data.Toy("moons", False).load()
    assert all(isinstance(each, data.Data) for each in loaded)
