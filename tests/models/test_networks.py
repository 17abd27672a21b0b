import numpy as np
import pytest
import torch
from support import ROOT, blobs, pictures, rows, some_data

from wgan._training.augment import DRAWS, augment
from wgan.data import Spec
from wgan.models import ConvCritic, ConvGenerator, MixtureGenerator

KINDS = {"mixture": ["points"], "table": ["table"], "mlp": ["points", "images", "table"]}


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("configs/[gc]*/*.yaml")), ids=lambda p: f"{p.parent.name}={p.stem}"
)
def test_every_network_trains(fit, path, request):
    options = [f"{path.parent.name}={path.stem}"]
    if path.stem == "pretrained":
        options.append(f"critic.network={request.getfixturevalue('tiny_network')}")
    for kind in KINDS.get(path.stem, ["images"]):
        data, conditional = some_data(kind, labelled=True)
        run = fit(data, *options, *conditional)
        assert (
            len(run.sample(5)) == 5 and rows(run.path)[-1][f"gradient_norm/{path.parent.name}"] > 0
        )


def test_features_from_a_folder_name_their_metrics(fit, tiny_network, capsys):
    run = fit(pictures())
    assert {"frechet/tiny", "kernel/tiny"} <= run.evaluate(network=str(tiny_network))[
        "metrics"
    ].keys()
    assert "recall" in run.evaluate(network=str(run.path))["metrics"]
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
    options = "objective=drift", "optimizer.lr=0.03", "optimizer.warmup=0"
    runs = [fit(blobs()[0], *options, f"train.steps={steps}") for steps in (1, 150)]
    before, after = ((run.sample(2000)[:, 0] > 5).mean() for run in runs)
    assert before > 0.8 and after == pytest.approx(blobs()[1].mean(), abs=0.1)


@pytest.mark.parametrize("generator", ["mixture", "mlp"])
def test_a_conditional_run_draws_the_requested_class(fit, generator):
    run = fit(
        blobs(), "data.label=true", f"generator={generator}", "train.steps=100", "objective=drift"
    )
    assert [run.sample(200, label=c).mean() for c in (0, "1")] == pytest.approx([0, 10], abs=1)


@pytest.mark.parametrize("kind", ["flip", "translate", "colour", "cutout"])
def test_augmentation_is_differentiable_and_per_sample(kind):
    images, draws = torch.randn(6, 3, 8, 8).double().requires_grad_(), torch.rand(6, DRAWS).double()
    changed = augment(images, draws, [kind])
    assert not torch.equal(changed, images) and torch.allclose(
        changed[2:], augment(images[2:], draws[2:], [kind])
    )
    assert torch.autograd.gradcheck(lambda x: augment(x, draws, [kind]), images, fast_mode=True)


@pytest.mark.parametrize(
    "option", ["train.augment=[flip,translate,colour,cutout]", "train.precision=bfloat16"]
)
def test_options_change_the_loss_but_not_its_scale(fit, option):
    plain, changed = (
        rows(fit(pictures(), *extra).path)[0]["loss/generator"] for extra in ([], [option])
    )
    assert plain != changed and np.abs(np.log(plain / changed)) < 2
