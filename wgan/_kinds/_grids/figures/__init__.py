"""The gallery of signals, fields and volumes."""

import math
from collections.abc import Callable, Iterator

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from wgan._kinds._grids import statistics
from wgan._kinds._grids.figures import large, samples
from wgan._kinds._grids.figures.samples import comparison, panel
from wgan._kinds.base import Subject
from wgan._plots import style
from wgan._plots.style import Exhibit
from wgan._runs.painting import paints
from wgan.data import Array, GridSpec
from wgan.data._grids.phases import PhaseCodec

__all__ = ["comparison", "gallery", "panel"]


def gallery(
    subject: Subject,
    as_data: Callable[[Array], Array],
    preview: Callable[[Array, Array], Array],
) -> Iterator[Exhibit]:
    sampler, spec = subject.sampler, subject.sampler.spec
    assert isinstance(spec, GridSpec)
    values = 2**21 if spec.stationary else 2**22
    real, fake = subject.real_and_fake(int(np.clip(values // math.prod(spec.window), 8, 2000)))
    fake, is_signal, envelopes = as_data(fake), len(spec.window) == 1, []
    if paints(sampler) and is_signal:
        long, *envelopes = large.long_signal(subject, spec)
        yield long
    elif paints(sampler):
        yield large.large_field(subject, spec)
    yield comparison(spec, real, fake)
    if isinstance(sampler.codec, PhaseCodec):
        yield large.phases(sampler.codec, real, fake)
    if subject.report is not None and "interface" in subject.report["metrics"]:
        yield large.simulation(subject.report["metrics"])
    sides = [
        (name, colour, statistics.channels_first(side, spec))
        for name, colour, side in style.sides(real, fake)
    ]
    yield samples.spectra(spec, sides)
    yield from envelopes
    if is_signal:
        yield samples.autocorrelations(spec, sides)
    if spec.channels > spec.phase_channels:
        yield samples.values(spec, sides)
    yield from samples.conditional(sampler, spec)
    if subject.snapshots and real is not None:
        frames = []
        for step, snapshot in subject.snapshots.items():
            picture = Image.fromarray(preview(real, snapshot))
            frames.append(ImageOps.expand(picture, (0, 16, 0, 0), "white"))
            ImageDraw.Draw(frames[-1]).text((2, 2), f"step {step:,}", "black")
        caption = "Real samples on the left, and generated ones from the same noise in each frame."
        yield Exhibit("training", "Training, animated", caption, frames)
