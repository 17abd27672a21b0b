"""The gallery of a paired run: held-out inputs, their truth, and what the run draws for them."""

import itertools
import math
from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from wgan._kinds._grids.figures.samples import by_channel, line_style, shown_channels, spectra
from wgan._kinds._grids.preview import colour_power, shared_range
from wgan._kinds._pairs.cases import MEMBERS, Cases
from wgan._metrics.ensembles import RANK_BINS
from wgan._plots import GENERATED, REAL, style
from wgan._plots.style import Exhibit
from wgan._runs.ensembles import PairSampler
from wgan.data import Array, PairSpec, Split

_CASES, _SHOWN_MEMBERS = 4, 3
_COMPARED_VALUES = 2**18


def examples(sampler: PairSampler, split: Split) -> Iterator[Exhibit]:
    spec, cases = sampler.spec, Cases.of(sampler, split, slice(_CASES))
    members = cases.members(sampler, MEMBERS).astype(np.float64)
    if len(spec.window) == 1:
        bands = "Bands hold 50% and 80% of the members. The thin lines are two members."
        title = "Forecasts" if spec.past else "Ensembles"
        figure = _fan_charts(spec, cases, members)
        yield Exhibit("ensembles", title, f"Held-out inputs and their truth. {bands}", figure)
        return
    caption = (
        f"A held-out input, its truth, three of {MEMBERS} members, and the mean and the "
        "standard deviation of all. White is missing."
    )
    for place, (channel, name) in enumerate(shown_channels(spec)[:4]):
        title = f"Ensembles: {name}" if spec.channels > 1 else "Ensembles"
        figure = _maps(cases, members, channel)
        yield Exhibit(f"ensembles-{place}" if place else "ensembles", title, caption, figure)


def single_members(sampler: PairSampler, split: Split) -> Iterator[Exhibit]:
    """Their spectra and tails beside the truth's, for fields."""
    spec = sampler.spec
    if spec.job != "given" or len(spec.window) == 1 or spec.outputs != spec.channels:
        return
    cases = Cases.of(sampler, split, slice(max(_CASES, _COMPARED_VALUES // math.prod(spec.window))))
    whole = np.isfinite(cases.outcomes).all(-1, keepdims=True)
    sides = [
        (name, colour, np.moveaxis(np.where(whole, side, np.nan), -1, 1).astype(float))
        for name, colour, side in style.sides(cases.outcomes, cases.members(sampler, 1)[0])
    ]
    # A hole has the same edges on both sides.
    level = np.nanmean(sides[0][2], (0, 2, 3), keepdims=True)
    yield spectra(
        spec, [(*side[:2], np.where(np.isnan(side[2]), level, side[2])) for side in sides]
    )
    figure, panels = by_channel(spec, "value")
    for (channel, axes), (name, colour, values) in itertools.product(panels, sides):
        shares = np.geomspace(0.5, min(0.5, 3 / whole.sum()), 60)
        quantiles = np.nanquantile(values[:, channel], 1 - shares)
        axes.plot(quantiles, shares, line_style(name), color=colour, label=name)
        axes.set(yscale="log", ylabel="share above")
        style.plain_log_labels(axes)
    style.legend(figure, panels[0][1])
    caption = "How often single members and the truth exceed a value. The curves should coincide."
    yield Exhibit("tails", "Tails", caption, figure)


def _maps(cases: Cases, members: Array, channel: int) -> Figure:
    titles = "input", "truth", *(f"member {i + 1}" for i in range(_SHOWN_MEMBERS)), "mean", "spread"
    count, height, width, _ = cases.outcomes.shape
    tall = float(np.clip(0.9 * height / width, 0.5, 2.5)) + 0.15
    figure, all_axes = style.panels(count * len(titles), len(titles), 1.1, tall)
    for row in range(count):
        in_row, drawn = (
            all_axes[row * len(titles) : (row + 1) * len(titles)],
            members[:, row, ..., channel],
        )
        given = cases.inputs[row, ..., min(channel, cases.inputs.shape[-1] - 1)]
        truth, scale = cases.outcomes[row, ..., channel], _colour_scale(drawn)
        is_alike = scale.vmin <= np.nanmedian(np.r_[given.ravel(), scale.vmin]) <= scale.vmax
        fields = given, truth, *drawn[:_SHOWN_MEMBERS], drawn.mean(0)
        for axes, field in zip(in_row, fields, strict=False):
            own = scale if is_alike or field is not given else _colour_scale(given)
            image = axes.imshow(field, "cividis", own)
        spread = in_row[-1].imshow(drawn.std(0), "magma", vmin=0)
        for shown, beside in ((image, in_row[-2]), (spread, in_row[-1])):
            ticks = shown.get_clim()
            figure.colorbar(
                shown, cax=beside.inset_axes((1.04, 0, 0.07, 1)), ticks=ticks, format="{x:.3g}"
            )
        for axes, title in zip(in_row, titles, strict=True):
            axes.set(xticks=[], yticks=[], frame_on=False, title=title if row == 0 else "")
    return figure


def _colour_scale(values: Array) -> PowerNorm:
    known = np.r_[values[np.isfinite(values)], [] if np.isfinite(values).any() else [0]]
    return PowerNorm(colour_power(known), *shared_range(known))


def _fan_charts(spec: PairSpec, cases: Cases, members: Array) -> Figure:
    channels = shown_channels(spec)
    count = min(len(cases.outcomes), 2 if len(channels) > 2 else _CASES)
    shown = [(case, *channel) for channel in channels for case in range(count)]
    figure, all_axes = style.panels(len(shown), 2, 3.75, 1.9 if len(shown) <= 4 else 1.3)
    for axes, (case, channel, name) in zip(all_axes, shown, strict=True):
        given = cases.inputs[case, :, min(channel, cases.inputs.shape[-1] - 1)]
        fan_chart(axes, spec, given, members[:, case, :, channel])
        axes.plot(
            cases.outcomes[case, :, channel], color=REAL, linewidth=1, label="truth", zorder=2
        )
        axes.set_ylabel(name if spec.channels > 1 else "value")
    for axes in all_axes[-2:]:
        axes.set_xlabel("steps ahead" if spec.past else "step")
    style.legend(figure, all_axes[0])
    return figure


def fan_chart(axes: Axes, spec: PairSpec, given: Array, members: Array) -> None:
    steps, (factor,) = np.arange(members.shape[1]), spec.factors
    for share in (0.1, 0.25):
        low, high = np.quantile(members, [share, 1 - share], 0)
        axes.fill_between(steps, low, high, color=GENERATED, alpha=0.25, linewidth=0)
    axes.plot(members[:2].T, color=GENERATED, linewidth=0.5)
    axes.plot(members.mean(0), color=GENERATED, label="mean of the members")
    places = np.arange(len(given)) * factor + (factor - 1) / 2 - spec.past
    # An input may be another quantity, on a scale of its own.
    own = axes.twinx() if spec.job == "given" and not spec.keeps_means else axes
    own.plot(places, given, color="#333333", linewidth=1, label="input", zorder=3)
    if own is not axes:
        own.set_ylabel("input")


def ranks(ours: list[float], baseline: list[float] | None) -> Exhibit:
    figure, (axes,) = style.panels(1, 1, 6.5, 2.8)
    edges = np.linspace(0, 1, RANK_BINS + 1)
    axes.stairs(ours, edges, fill=True, color=GENERATED, alpha=0.7, label="generated")
    if baseline is not None:
        axes.stairs(baseline, edges, color="#333333", label="baseline")
    axes.axhline(1 / RANK_BINS, color=REAL, linestyle="--", label="honest")
    axes.set(xlabel="share of the members below the truth", ylabel="share of the places")
    style.legend(figure, axes)
    caption = (
        "It is flat if the truth is like any member. A U means too little spread, a hump too much, "
        "and a slope a bias."
    )
    return Exhibit("ranks", "Rank histogram", caption, figure)


def panel(axes: Axes, sampler: PairSampler, split: Split) -> None:
    cases = Cases.of(sampler, split, slice(1))
    members = cases.members(sampler, MEMBERS)[:, 0, ..., 0]
    if members.ndim == 2:
        fan_chart(axes, sampler.spec, cases.inputs[0, :, 0], members)
    else:
        axes.imshow(members[0], "cividis", _colour_scale(members[0]))
        axes.set(xticks=[], yticks=[])
