import numpy as np
import pytest
import torch
from support import blobs, choices, default_case, pictures, rows

from wgan import WganError
from wgan._kinds._images import augment
from wgan._kinds.base import AUGMENTATION_DRAWS
from wgan._training.batches import Batches
from wgan.data import Spec
from wgan.models import (
    ConvCritic,
    ConvGenerator,
    DinoCritic,
    GridCritic,
    MixtureGenerator,
    ResidualGenerator,
    SketchGenerator,
    StyleGenerator,
    WarpGenerator,
)

KINDS_OF = {
    "map": ["map"],
    **dict.fromkeys(["mixture", "residual", "warp"], ("points",)),
    **dict.fromkeys(["conv", "resnet", "sketch", "style", "dino", "pretrained"], ("images",)),
    **dict.fromkeys(["grid", "texture"], ("signals", "fields")),
    "mlp": ("table", "images"),
    "table": ("table",),
    "unet": ("gaps",),
    "forecast": ("past",),
}
NETWORKS = [
    (group, name, kind)
    for group in ("generator", "critic")
    for name in choices(group)
    for kind in KINDS_OF[name]
]


@pytest.mark.parametrize(("group", "name", "kind"), NETWORKS)
def test_every_network_descends(fit, monkeypatch, group, name, kind):
    """On one batch, again and again, while the other network stands still."""
    pick = Batches.pick
    monkeypatch.setattr(Batches, "pick", lambda self, step, update: pick(self, 0, 0))
    rates = (1e-3, 1e-12) if group == "generator" else (1e-12, 1e-3)
    data, options = default_case(kind)
    options += [f"{group}={name}", "objective=wgan_clip", "objective.clip=1e9", "train.steps=5"]
    options += ["optimizer=adam", "optimizer.warmup=0", "optimizer.weight_decay=0"]
    options += [f"optimizer.lr={rates[0]}", f"optimizer.critic_lr={rates[1]}"]
    if name == "dino":  # Its score starts at 0, whatever it sees.
        options.append("objective.critic_steps=2")
    run = fit(data, *options, "checkpoint.keep=9")
    first, *_, last = (row[f"loss/{group}"] for row in rows(run.path))
    assert last < first
    before, after = (
        torch.load(path)["networks"][group] for path in sorted(run.path.glob("*/step-*.pt"))
    )
    network = run._trained.sampler.generator if group == "generator" else run._trained.critic()[0]
    matrices = [key for key, weight in network.named_parameters() if weight.ndim > 1]
    unmoved = [key for key in matrices if torch.equal(before[key], after[key])]
    assert [key for key in unmoved if not key.startswith("flow.")] == []  # It has its own term.


@pytest.mark.parametrize("network", [StyleGenerator, SketchGenerator, DinoCritic, GridCritic])
def test_a_network_refuses_a_kind_that_it_cannot_serve(network):
    with pytest.raises(WganError, match="not points"):
        network(Spec("points", (3,)))


@pytest.mark.parametrize("name", ["warp", "residual"])
def test_a_generator_whose_units_drift_far_below_zero_still_learns(fit, monkeypatch, name):
    """Noisy gradients take them there, and samples would then be those of the start for good."""
    kind = {"warp": WarpGenerator, "residual": ResidualGenerator}[name]
    start = kind.initialise

    def drifted(self, samples, labels):
        start(self, samples, labels)
        for key, weight in self.named_parameters():
            if key.endswith("first.bias"):
                weight.data -= 200

    monkeypatch.setattr(kind, "initialise", drifted)
    run = fit(blobs()[0], f"generator={name}", "optimizer.weight_decay=0", "checkpoint.keep=9")
    before, after = (
        torch.load(path)["networks"]["generator"] for path in sorted(run.path.glob("*/step-*.pt"))
    )
    firsts = [key for key in before if key.endswith("first.weight")]
    assert firsts and not any(torch.equal(before[key], after[key]) for key in firsts)


def test_features_from_a_folder_name_their_metrics(fit, tiny_network, capsys):
    run = fit(pictures())
    assert {"frechet/tiny", "kernel/tiny"} <= run.evaluate(network=str(tiny_network))[
        "metrics"
    ].keys()
    assert "patch_distance" in run.evaluate(network=str(run.path))["metrics"]
    assert "distances are left out" in capsys.readouterr().err


@pytest.mark.parametrize("shape", [(1, 28, 28), (3, 128, 128), (3, 5, 37), (1, 4, 4)])
def test_any_image_size_and_no_coupling_between_samples(shape):
    spec = Spec("images", shape)
    generator, critic = ConvGenerator(spec, blocks=1, normalise=True), ConvCritic(spec, blocks=1)
    noise = torch.randn(3, generator.noise_size)
    assert generator(noise, None).shape == (3, *shape)
    together, alone = (critic(generator(each, None), None).score[0] for each in (noise, noise[:1]))
    torch.testing.assert_close(together, alone)


def test_transport_corrects_the_mixtures_weights(fit, monkeypatch):
    start = MixtureGenerator.initialise

    def lopsided(self, samples, labels):
        start(self, samples, labels)
        self.logits.data += 2 * (self.centres[:, 0] > 0)

    monkeypatch.setattr(MixtureGenerator, "initialise", lopsided)
    options = "recipe=points", "objective=drift", "optimizer.lr=0.03", "optimizer.warmup=0"
    runs = [fit(blobs()[0], *options, f"train.steps={steps}") for steps in (1, 150)]
    before, after = ((run.sample(2000)[:, 0] > 5).mean() for run in runs)
    assert before > 0.8 and after == pytest.approx(blobs()[1].mean(), abs=0.1)


@pytest.mark.parametrize("generator", ["mixture", "mlp"])
def test_training_teaches_a_generator_its_classes(fit, generator, monkeypatch):
    monkeypatch.setattr(MixtureGenerator, "initialise", lambda *_: None)
    options = "data.label=true", f"generator={generator}", "objective=drift", "optimizer.lr=0.01"
    runs = [fit(blobs(), *options, f"train.steps={steps}") for steps in (1, 200)]
    before, after = ([run.sample(200, label=c).mean() for c in (0, "1")] for run in runs)
    assert before == pytest.approx([5, 5], abs=2) and after == pytest.approx([0, 10], abs=1)


@pytest.mark.parametrize("kind", ["flip", "translate", "colour", "cutout"])
def test_augmentation_is_differentiable_and_per_sample(kind):
    images, draws = (
        torch.randn(6, 3, 8, 8).double().requires_grad_(),
        torch.rand(6, AUGMENTATION_DRAWS).double(),
    )
    changed = augment(images, draws, [kind])
    assert not torch.equal(changed, images) and torch.allclose(
        changed[2:], augment(images[2:], draws[2:], [kind])
    )
    assert torch.autograd.gradcheck(lambda x: augment(x, draws, [kind]), images, fast_mode=True)


@pytest.mark.parametrize(("channels", "same_as"), [(3, "[translate]"), (1, "[]")])
def test_by_default_only_colour_images_are_shifted(fit, channels, same_as):
    losses = {
        option: rows(fit(pictures(channels=channels), f"train.augment={option}").path)[0]
        for option in ("[auto]", "[translate]", "[]")
    }
    automatic = losses.pop("[auto]")["loss/generator"]
    assert [key for key, row in losses.items() if row["loss/generator"] == automatic] == [same_as]


def test_chroma_noise_changes_colour_alone_and_differs_between_images():
    images, draws = torch.randn(6, 3, 30, 20), torch.rand(6, AUGMENTATION_DRAWS)
    noise = augment(images, draws, [], 0.3) - images
    assert noise.mean(1).abs().max() < 1e-6
    assert noise.std().item() == pytest.approx(0.3 * (2 / 3) ** 0.5, rel=0.05)
    assert (torch.corrcoef(noise.flatten(1)) - torch.eye(6)).abs().max() < 0.15
    torch.testing.assert_close(augment(images[2:], draws[2:], [], 0.3), (images + noise)[2:])
    assert torch.equal(augment(images[:, :1], draws, [], 0.3), images[:, :1])


@pytest.mark.parametrize(
    "option",
    [
        "train.augment=[flip,translate,colour,cutout]",
        "train.chroma_noise=0",
        "train.precision=bfloat16",
    ],
)
def test_options_change_the_loss_but_not_its_scale(fit, option):
    plain, changed = (
        rows(fit(pictures(), *extra).path)[0]["loss/generator"] for extra in ([], [option])
    )
    assert plain != changed and np.abs(np.log(plain / changed)) < 2
