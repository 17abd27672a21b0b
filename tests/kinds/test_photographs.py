"""Photographs, on a tiny stand-in for DINOv2."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter
from support import SMALL_STYLE, every_byte, pictures, rows, weights

import wgan
from wgan import WganError
from wgan._app import suiting, verdict
from wgan._config import compose, overrides, recipes
from wgan._kinds import kind_of
from wgan._kinds.copying import CopyWatch
from wgan.data import Spec, from_images
from wgan.models import DinoCritic, StyleGenerator
from wgan.models._images import dino
from wgan.models._images.pretrained import FrozenFeatures

PHOTOS = pictures(side=32)
# A large eps makes Adam linear in the gradient, so rounding is not blown up to a full step.
LINEAR = "optimizer.name=adam", "optimizer.eps=1", "optimizer.warmup=0"


def composed(shape, gigabytes, *options):
    facts = recipes.Facts(Spec("images", shape), gigabytes * 2**30)
    config = compose.compose(overrides.parse(["data=images", *options]), facts=facts)
    recipes.settle_batch_size(config, facts)
    return config


@pytest.mark.parametrize(
    ("shape", "gigabytes", "options", "recipe", "batch"),
    [
        ((3, 32, 32), 0, [], "photographs", 32),
        ((1, 40, 64), 0, [], "photographs", 32),
        ((1, 32, 32), 80, [], "images", 64),
        ((3, 64, 64), 80, ["critic=conv"], "images", 64),
        ((3, 32, 32), 80, [], "photographs_on_a_gpu", 256),
        ((3, 128, 128), 80, [], "photographs_on_a_gpu", 128),
        ((3, 256, 256), 80, [], "photographs_on_a_gpu", 96),
        ((3, 256, 256), 8, [], "photographs_on_a_gpu", 48),
    ],
)
def test_the_images_and_the_device_choose_the_recipe(shape, gigabytes, options, recipe, batch):
    config = composed(shape, gigabytes, *options)
    assert (config["choices"]["recipe"], config["train"]["batch_size"]) == (recipe, batch)


def test_the_frozen_network_computes_what_transformers_does(tiny_network):
    pytest.importorskip("transformers", reason="needs the pretrained extra")
    images = torch.rand(3, 3, 42, 42) * 2 - 1
    _, token = dino.FrozenDino(str(tiny_network), (42, 42), (3, 3), 12)(images, torch.float32)
    expected = FrozenFeatures(str(tiny_network), 42, 42)(images)
    torch.testing.assert_close(token, expected, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("shape", [(1, 33, 50), (3, 256, 100), (3, 9, 200)])
def test_any_sides_and_no_coupling_between_samples(shape):
    spec = Spec("images", shape)
    generator, critic = StyleGenerator(spec, 0.05), DinoCritic(spec, width=4)
    noise = torch.randn(2, generator.noise_size)
    assert generator(noise, None).shape == (2, *shape)
    together, alone = (critic(generator(each, None), None).features for each in (noise, noise[:1]))
    torch.testing.assert_close(together[0], alone[0], atol=1e-4, rtol=1e-3)


def test_transport_teaches_each_class_its_colour(fit):
    labels = np.arange(48) % 2
    colours = np.array([[200, 40, 40], [40, 40, 200]])
    images = (colours[labels, None, None] + PHOTOS // 8).astype(np.uint8)
    options = *SMALL_STYLE, "data.label=true", "optimizer.warmup=0", "train.augment=[]"
    run = fit((images, labels), *options, "train.steps=60", "objective.terms.score.weight=0")
    for label, colour in enumerate(colours):
        assert np.abs(run.sample(8, label=label).mean((0, 1, 2)) - colour - 16).max() < 40


@pytest.mark.parametrize("conditional", ["data.label=true", "data.condition=true"])
def test_chunks_do_not_change_the_update(fit, conditional):
    data, options = (PHOTOS, np.arange(48) % 2), (*SMALL_STYLE, *LINEAR, conditional)
    whole, chunked = (fit(data, *options, f"train.chunk_size={n}").path for n in ("null", 3))
    torch.testing.assert_close(weights(whole), weights(chunked), atol=2e-5, rtol=1e-4)
    for key in ("loss/critic", "gradient_norm/generator", "gradient_norm/critic"):
        expected = pytest.approx([row[key] for row in rows(whole)], rel=5e-3)
        assert [row[key] for row in rows(chunked)] == expected


def test_a_run_resumes_bit_for_bit_and_holds_no_frozen_weight(fit, tiny_network):
    options = *SMALL_STYLE, "optimizer.schedule=constant", "evaluation.count=1"
    whole, broken = (fit(PHOTOS, *options, f"train.steps={n}").path for n in (4, 2))
    wgan.fit(PHOTOS, [f"run={broken}", "resume=true", "train.steps=4"])
    assert torch.equal(weights(whole), weights(broken)) and rows(whole)[-1]["validation/score"] > 0
    frozen = dino.FrozenDino(str(tiny_network), (32, 32), (3, 3), 4).weights["0.mlp.fc1.weight"]
    assert frozen.numpy().tobytes() in every_byte(tiny_network)
    assert frozen.numpy().tobytes() not in every_byte(whole)


def without_the_hub(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", "nowhere")


def test_without_the_weights_a_run_says_so_and_learns_from_nothing(fit, monkeypatch, capsys):
    without_the_hub(monkeypatch)
    assert fit(PHOTOS)._trained.config["choices"]["critic"] == "conv"
    assert "learns from nothing" in capsys.readouterr().err
    with pytest.raises(WganError, match="no/such"):
        fit(PHOTOS, "critic.network=no/such", "run=refused")
    assert not Path("refused").exists()


def test_samples_and_an_export_with_a_gradient_need_no_frozen_weights(fit, monkeypatch):
    path = fit(pictures(side=40), *SMALL_STYLE).path
    without_the_hub(monkeypatch)
    run = wgan.load(path)
    model, beside = run.export("model.pt2")
    noise = torch.randn(2, json.loads(beside.read_text())["noise_size"], requires_grad=True)
    pixels = torch.export.load(model).module()(noise)
    np.testing.assert_allclose(pixels.detach(), run.generate(noise.detach()), atol=0.51)
    found, expected = (
        torch.autograd.grad(each.sum(), noise)[0]
        for each in (pixels, 127.5 * run.generator(noise, None))
    )
    assert expected.abs().max() > 0.1
    torch.testing.assert_close(found, expected, atol=0.01, rtol=1e-3)


def test_truncation_goes_from_one_typical_image_to_the_whole_variety(fit, call):
    run = fit((pictures(side=40), np.arange(48) % 2), *SMALL_STYLE, "data.label=true")
    spreads = [run.sample(9, label=0, truncation=t).std(0).mean() for t in (0, 0.3, 1)]
    assert pytest.approx(spreads[0], abs=0.01) == 0 and 1 < spreads[1] < spreads[2]
    assert np.array_equal(run.sample(9, truncation=1), run.sample(9))
    call("sample", f"run={run.path}", "n=9", "truncation=0.3", "out=a.npy")
    assert np.array_equal(np.load("a.npy"), run.sample(9, truncation=0.3))
    with pytest.raises(WganError, match=r"truncation=1\.5"):
        run.sample(1, truncation=1.5)
    with pytest.raises(WganError, match="needs generator=style"):
        fit().sample(1, truncation=0.5)


def test_projection_finds_the_noise_of_the_generators_own_images(fit):
    run = fit(PHOTOS, *SMALL_STYLE)
    images = run.sample(2, seed=5)
    # As floats at twice the size, the way that another program may hold them.
    noise = run.project(images.repeat(2, 1).repeat(2, 2) / 255)
    error = np.abs(run.generate(noise).astype(int) - images).mean()
    assert error < 0.25 * np.abs(run.sample(2, seed=6).astype(int) - images).mean()
    with pytest.raises(WganError, match="for runs on images"):
        fit().project(np.zeros((1, 2)))


@pytest.mark.parametrize("options", [SMALL_STYLE, ["critic=conv"]], ids=["style", "sketch"])
def test_fine_tuning_takes_the_earlier_runs_networks(fit, options):
    earlier = fit(PHOTOS, *options)
    run = fit(PHOTOS, f"init={earlier.path}", "optimizer.lr=1e-9", "train.steps=1")
    assert np.abs(run.sample(4).astype(int) - earlier.sample(4)).max() <= 2


def test_a_gpu_without_bfloat16_gets_float32_and_a_smaller_batch(monkeypatch):
    monkeypatch.setattr(suiting, "gpu_memory", lambda name: 8 * 2**30)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: False)
    given, spec = overrides.parse(["data=images"]), Spec("images", (3, 128, 128))
    train = suiting.suited(compose.compose(given), given, compose.Sources(), spec)["train"]
    assert (train["precision"], train["batch_size"]) == ("float32", 48)


def test_an_evaluation_leads_with_a_network_that_training_never_saw(fit):
    pytest.importorskip("transformers", reason="needs the pretrained extra")
    report = fit(PHOTOS, *SMALL_STYLE).evaluate(resolution=224)
    assert next(iter(report["metrics"])) == "frechet/resnet-50"
    assert report["protocol"]["resolution"] == 224


def test_a_shifted_and_mirrored_copy_is_found(fit):
    noise = np.random.default_rng(0).normal(size=(200, 32, 32, 3))
    scenes = (128 + 400 * gaussian_filter(noise, (0, 2, 2, 0))).clip(0, 255).astype(np.uint8)
    run = fit(scenes[:100], *SMALL_STYLE, "train.steps=1")._trained
    finder = CopyWatch(run.kind, run.data, run.sampler).finder
    copies = np.roll(run.data.train.values(slice(60)), (3, 2), (1, 2))[:, :, ::-1].copy()
    assert finder.shows_copying(*finder(copies)) and not finder.shows_copying(*finder(scenes[100:]))


@pytest.mark.parametrize(("channels", "answer"), [(1, "Yes"), (3, "Look at the samples")])
def test_figures_that_see_no_objects_give_photographs_no_yes(channels, answer):
    data = from_images(pictures(side=32, channels=channels))
    kind = kind_of(data.spec, data.codec.settings())
    names = *kind.headlines, "variety", "spread_ratio"
    metrics = {name: {"value": 0.5, "real": 0.5} for name in names}
    report = {"metrics": metrics, "protocol": {"samples": 500}, "copies": False}
    assert verdict.verdict(report, kind).answer == answer


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["data.size=512", "data.path=not-even-read"], "up to 256 pixels. Lower data.size"),
        (["train.batch_size=20000", "data.size=256"], "Lower|lower"),
        (["objective.terms.maps._target_=wgan.objectives.MapDrift", "critic=conv"], "critic=dino"),
    ],
)
def test_what_cannot_work_is_refused(fit, options, message):
    np.save("photos.npy", PHOTOS)
    with pytest.raises(WganError, match=message):
        fit(None, "data=images", "data.path=photos.npy", *options)


def test_cfg_reads_the_images_to_show_their_recipe(call, capsys):
    np.save("photos.npy", PHOTOS)
    call("train", "--cfg", "data=images", "data.path=photos.npy", "device=cpu")
    assert "recipe: photographs" in capsys.readouterr().out
