import pytest
import torch

from wgan.data import Spec
from wgan.models import SketchGenerator, Source

SHAPE = 1, 4, 4


def dark_and_light(count, light_share=0.2):
    torch.manual_seed(0)
    light = torch.rand(count) < light_share
    return light.float().view(-1, 1, 1, 1) - 0.5 + 0.1 * torch.randn(count, *SHAPE), light


def sketching(samples, labels=None, classes=()):
    """A fitted generator that returns the network's inputs, and not their picture."""
    generator = SketchGenerator(Spec("images", SHAPE, classes), rank=6, noise_size=2)
    generator.initialise(samples, labels)
    generator.painter.forward = lambda inputs, labels: inputs
    return generator


def test_training_paints_from_the_real_images_sketches():
    images, _ = dark_and_light(2000)
    generator = sketching(images)
    noise = torch.randn(50, generator.noise_size)
    inputs = generator._for_training(Source(noise), images[:50]).through(generator)
    places = (images[:50].flatten(1) - images.flatten(1).mean(0)) @ generator.axes.T
    torch.testing.assert_close(inputs[:, :6], places + 0.25 * noise[:, 1:7], atol=1e-4, rtol=0)
    assert torch.equal(inputs[:, 6:], noise[:, 7:])


@pytest.mark.parametrize("count", [1, 49, 120, 4000])
def test_sampling_gives_the_network_inputs_like_those_of_training(count):
    images, _ = dark_and_light(count)
    generator = sketching(images)
    noise, real = torch.randn(8000, generator.noise_size), images[torch.randint(count, (8000,))]
    levels = torch.tensor([0.1, 0.4, 0.6, 0.9])
    sampled = generator(noise, None).quantile(levels, 0)
    trained = generator._for_training(Source(noise), real).through(generator).quantile(levels, 0)
    torch.testing.assert_close(sampled, trained, atol=0.2, rtol=0)


@pytest.mark.parametrize(("count", "axes"), [(49, 0), (120, 2), (4000, 6)])
def test_few_images_get_a_short_sketch(count, axes):
    assert sketching(dark_and_light(count)[0]).axes.any(1).sum() == axes


def test_each_class_has_its_own_sketches():
    images, light = dark_and_light(2000)
    generator = sketching(images, light.long(), ("dark", "light"))
    noise = torch.randn(500, generator.noise_size)
    brightness = generator.axes[0].sum().sign()
    dark, bright = (brightness * generator(noise, torch.full((500,), k))[:, 0] for k in (0, 1))
    assert dark.max() < bright.min()


def test_identical_images_give_finite_sketches():
    images = torch.zeros(400, *SHAPE)
    generator = sketching(images)
    source = generator._for_training(Source(torch.randn(9, generator.noise_size)), images[:9])
    assert source.through(generator).isfinite().all()


def test_a_run_keeps_the_share_of_a_rare_kind_of_image(fit):
    images, light = dark_and_light(1000, light_share=0.1)
    run = fit((127.5 * (1 + images[:, 0])).byte().numpy(), "train.steps=150")
    brightness = run.sample(4000).mean((1, 2, 3))
    assert (brightness > 160).mean() == pytest.approx(float(light.float().mean()), abs=0.025)
    assert ((brightness > 100) & (brightness < 160)).mean() < 0.02
