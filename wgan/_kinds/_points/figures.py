"""Figures for points. Above two dimensions they are shown on the data's principal axes."""

from collections.abc import Iterator

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection, PathCollection
from PIL import Image
from torch import Tensor

from wgan._kinds import conditions
from wgan._kinds._points.preview import Plane, column_names
from wgan._kinds.base import Subject
from wgan._metrics.distances import partners
from wgan._plots import GENERATED, REAL, SOURCE, style
from wgan._plots.style import Exhibit
from wgan._runs.sampler import Sampler
from wgan._runtime import notify, randomness, reason
from wgan._runtime.device import CPU
from wgan._runtime.processes import Processes
from wgan.data import Array, Data
from wgan.data._condition_vectors import draw_condition
from wgan.models import Critic, Source
from wgan.objectives import Batch, solve_together, weighted_sum

_PATHS = 8  # One for each colour, so that the eye can follow it.


def gallery(subject: Subject) -> Iterator[Exhibit]:
    real, fake = subject.real_and_fake(4000)
    view = View(subject.sampler, fake if real is None else real)
    yield comparison(view, real, fake)
    if fake.shape[1] > 2:
        yield columns(column_names(subject.sampler.spec), real, fake)
    for index, found in enumerate(conditions.along_each(subject.sampler, 6, 400)):
        yield along_condition(view, subject.data, index, *found)
    if subject.snapshots:
        count = min(len(fake), *map(len, subject.snapshots.values()))
        snapshots = {step: points[:count] for step, points in subject.snapshots.items()}
        for figure in (progress, animation, trajectories):
            yield figure(view, None if real is None else real[:count], snapshots)
    if subject.data is not None and real is not None:
        yield transport(view, subject, subject.data)
        if (critic := subject.critic()) is not None:
            yield landscape(view, subject.data, *critic, real, fake)


class View:
    """One projection and one window, shared by all figures of a page."""

    def __init__(self, sampler: Sampler, basis: Array) -> None:
        self.project = Plane(sampler.spec, sampler.codec, basis)
        flat = self.project(basis)
        span = np.where(np.ptp(flat, axis=0) > 0, np.ptp(flat, axis=0), 1.0)
        self.low, self.high = flat.min(0) - 0.1 * span, flat.max(0) + 0.1 * span
        self.isotropic = span.max() < 3 * span.min()

    def frame(self, axes: Axes, title: str = "") -> None:
        (left, bottom), (right, top), (xlabel, ylabel) = self.low, self.high, self.project.names
        axes.set(xlim=(left, right), ylim=(bottom, top), xlabel=xlabel, ylabel=ylabel, title=title)
        axes.locator_params(nbins=4)
        axes.set_aspect("equal" if self.isotropic else "auto")

    def scatter(
        self, axes: Axes, points: Array | None, real: bool, size: float = 3
    ) -> PathCollection:
        x, y = (np.empty((0, 2)) if points is None else self.project(points)).T
        colour, label = (REAL, "real") if real else (GENERATED, "generated")
        return axes.scatter(x, y, s=size, c=colour, alpha=0.6, linewidths=0, label=label)


def overlay(axes: Axes, sampler: Sampler, real: Array | None, fake: Array) -> None:
    view = View(sampler, fake if real is None else real)
    view.scatter(axes, real, real=True)
    view.scatter(axes, fake, real=False)
    view.frame(axes)


def comparison(view: View, real: Array | None, fake: Array) -> Exhibit:
    sides = style.sides(real, fake)
    figure, all_axes = style.panels(len(sides), 2, 3.75, 3.75)
    for axes, (name, _, points) in zip(all_axes, sides, strict=True):
        view.scatter(axes, points, real=name == "real")
        view.frame(axes, name)
    caption = (
        f"{len(fake):,} points in each panel, by {' and '.join(view.project.names)}. The two "
        "should look alike: look for missing modes, bridges, and a wrong width."
    )
    return Exhibit("samples", "Real against generated", caption, figure)


def columns(
    names: list[str], real: Array | None, fake: Array, source: Array | None = None
) -> Exhibit:
    sides = style.sides(real, fake) + ([] if source is None else [("source", SOURCE, source)])
    shown = style.spaced(list(range(len(names))), 12)
    figure, all_axes = style.panels(len(shown), 4, 2.0, 1.7)
    for axes, index in zip(all_axes, shown, strict=True):
        basis = (fake if real is None else real)[:, index].astype(float)
        edges = np.histogram_bin_edges(basis, 40, tuple(np.quantile(basis, [0.005, 0.995])))
        for name, colour, points in sides:
            shares = np.histogram(points[:, index], edges)[0] / len(points)
            axes.stairs(shares, edges, color=colour, label=name)
        axes.set(title=names[index], yticks=[])
        axes.locator_params(axis="x", nbins=3)
    style.legend(figure, all_axes[0])
    caption = f"The middle 99% of {len(shown)} of the {len(names)} columns, in the data's units."
    return Exhibit("columns", "Single columns", caption, figure)


def along_condition(
    view: View, data: Data | None, index: int, name: str, settings: list[float], rows: list[Array]
) -> Exhibit:
    figure, all_axes = style.panels(len(rows), 3, 2.5, 2.6)
    for axes, setting, fake in zip(all_axes, settings, rows, strict=True):
        if data is not None:
            view.scatter(axes, conditions.real_near(data, index, setting, len(fake)), real=True)
        view.scatter(axes, fake, real=False)
        view.frame(axes, f"{setting:.3g}")
    style.legend(figure, all_axes[0])
    caption = f"{conditions.CAPTION} The real samples are those with the nearest conditions."
    return Exhibit(name.replace(" ", "-"), f"Along {name}", caption, figure)


def progress(view: View, real: Array | None, snapshots: dict[int, Array]) -> Exhibit:
    steps = style.spaced(list(snapshots), 6)
    figure, all_axes = style.panels(len(steps), 3, 2.5, 2.6)
    for axes, step in zip(all_axes, steps, strict=True):
        view.scatter(axes, real, real=True)
        view.scatter(axes, snapshots[step], real=False)
        view.frame(axes, f"step {step:,}")
    style.legend(figure, all_axes[0])
    return Exhibit("progress", "Samples over training", "The same noise at each step.", figure)


def animation(view: View, real: Array | None, snapshots: dict[int, Array]) -> Exhibit:
    figure, (axes,) = style.panels(1, 1, 4.4, 4.4)
    view.scatter(axes, real, real=True, size=6)
    moving = view.scatter(axes, None, real=False, size=6)
    canvas, frames = FigureCanvasAgg(figure), []
    view.frame(axes, "step")
    for step, points in snapshots.items():
        moving.set_offsets(view.project(points))
        axes.set_title(f"step {step:,}")
        canvas.draw()
        figure.set_layout_engine("none")  # The first layout serves all frames.
        frame = Image.fromarray(np.array(canvas.buffer_rgba())).convert("RGB")
        frames.append(frame.quantize(64, Image.Quantize.FASTOCTREE))
    caption = "Generated samples in orange, over real ones in blue."
    return Exhibit("training", "Training, animated", caption, frames)


def trajectories(view: View, real: Array | None, snapshots: dict[int, Array]) -> Exhibit:
    figure, (axes,) = style.panels(1, 1, 4.4, 4.4)
    paths = np.stack([view.project(points[:_PATHS]) for points in snapshots.values()], 1)
    view.scatter(axes, real, real=True).set(color="0.8")
    colours = [style.PALETTE[index % len(style.PALETTE)] for index in range(len(paths))]
    axes.add_collection(LineCollection(list(paths), colors=colours, linewidths=1.2))
    x, y = paths.T
    axes.scatter(x[0], y[0], s=22, c="white", edgecolors=colours, zorder=3, label="start")
    axes.scatter(x[-1], y[-1], s=30, c=colours, zorder=4, label="end")
    view.frame(axes)
    style.legend(figure, axes)
    caption = "Each line follows one noise vector from the first step to the last."
    return Exhibit("trajectories", "Trajectories", caption, figure)


def transport(view: View, subject: Subject, data: Data) -> Exhibit:
    rows = slice(min(len(data.train) // 2 * 2, 200))
    real, condition, sampler = data.train.values(rows), data.train.condition(rows), subject.sampler
    noise = sampler.draw(len(real), randomness.stream(0, "plan")).noise
    fake = sampler.generate(Source(noise, condition))
    x, y = data.codec.encode(real), data.codec.encode(fake)
    try:
        gradient = _gradient(subject, x, y, condition.labels)
    except Exception as error:  # A user's objective may not be trusted, or need its own batch.
        gradient = None
        notify(f"The gallery shows no gradient: {reason(error)}")
    titles = ["exact plan", *["this run's gradient"] * (gradient is not None)]
    figure, panels = style.panels(len(titles), len(titles), 3.75, 3.9)
    starts = view.project(fake)
    lines = np.stack([starts, view.project(real)[partners(y, x).numpy()]], 1)
    panels[0].add_collection(LineCollection(list(lines), colors="0.3", linewidths=0.6))
    caption = f"One batch of {len(real)}, and where the optimal plan sends each sample."
    if gradient is not None:
        length = 0.25 * x.std(0).norm() / gradient.norm(dim=1).quantile(0.9).clamp(min=1e-30)
        arrows = view.project(data.codec(y - length * gradient, y, None).numpy()) - starts
        panels[1].quiver(
            *starts.T, *arrows.T, angles="xy", scale_units="xy", scale=1, width=0.004, zorder=3
        )
        caption += (
            " On the right is the direction in which this run's objective moves it; only the "
            "arrows' relative lengths count."
        )
    for axes, title in zip(panels, titles, strict=True):
        view.scatter(axes, real, real=True, size=10)
        view.scatter(axes, fake, real=False, size=10)
        view.frame(axes, title)
    style.legend(figure, panels[0])
    heading = "Transport plan" if gradient is None else "Transport plan and gradient field"
    caption += " Even a perfect generator shows the noise of a batch."
    return Exhibit("transport", heading, caption, figure)


@torch.enable_grad()
def _gradient(subject: Subject, x: Tensor, y: Tensor, labels: Tensor | None) -> Tensor | None:
    """That of the generator's loss in its samples `y`. None if no term reads them, as in a flow."""
    y, critic = y.clone().requires_grad_(), subject.critic()
    sides = [
        Batch(points, labels, None, *(critic[0](points, labels) if critic else ()))
        for points in (x, y)
    ]
    with randomness.seeded(randomness.stream(0, "plan"), CPU):
        parts = subject.objective().parts("generator", {}, *sides)
    # A fixed count needs no compiling.
    values, _ = solve_together([part.loss for part in parts], Processes(), iterations=200)
    loss = weighted_sum(zip([part.weight for part in parts], values, strict=True))
    if not (isinstance(loss, Tensor) and loss.requires_grad):
        return None
    return torch.autograd.grad(loss, y, allow_unused=True)[0]


def landscape(
    view: View, data: Data, critic: Critic, role: str, real: Array, fake: Array
) -> Exhibit:
    first_class = next(iter(data.spec.classes), None)

    @torch.no_grad()
    def judge(points: Array) -> Tensor:
        condition = draw_condition(data.spec, len(points), np.random.default_rng(0), first_class)
        score, features, _ = critic(data.codec.encode(points), condition.labels)
        return score[:, None] if role == "score" else torch.nn.functional.normalize(features)

    towards_real = torch.ones(1) if role == "score" else judge(real).mean(0) - judge(fake).mean(0)

    def height(points: Array) -> Array:
        return (judge(points) @ towards_real).numpy()

    figure, (axes,) = style.panels(1, 1, 5.2, 4.3)
    if data.spec.shape == (2,):
        xs, ys = np.meshgrid(*np.linspace(view.low, view.high, 90).T)
        heights = height(np.c_[xs.ravel(), ys.ravel()]).reshape(xs.shape)
        figure.colorbar(axes.contourf(xs, ys, heights, 20, cmap="cividis"), label="more real →")
        axes.scatter(real[:600, 0], real[:600, 1], s=2, c="white", linewidths=0)
    else:
        both = np.concatenate([real[:1000], fake[:1000]])
        x, y = view.project(both).T
        dots = axes.scatter(x, y, s=6, c=height(both), cmap="cividis")
        figure.colorbar(dots, label="more real →")
    view.frame(axes)
    what = "score" if role == "score" else "features, from the mean generated to the mean real one"
    if first_class is not None:
        what += ", for the first class"
    caption = f"The critic's {what}. Where it is high among the data, it finds samples lacking."
    return Exhibit("critic", "The critic's landscape", caption, figure)
