"""The gallery of one run."""

from collections.abc import Sequence
from pathlib import Path

from wgan._app import evaluation
from wgan._app.trained import Trained
from wgan._kinds.base import Subject
from wgan._metrics import report
from wgan._plots import curves, style
from wgan._plots.page import Listing, Page
from wgan._runtime.errors import WganError, notify


def render(run: Trained, formats: Sequence[str] = ()) -> Path:
    folder, choices = run.folder, run.config["choices"]
    try:
        data = run.data
    except WganError as error:
        data = None
        notify(f"Figures that need the real data are left out. {error}")
    log = curves.collect(folder.metrics())
    minutes = log["time/step_seconds"][:, 1].sum() / 60 if log else 0
    summary = (
        f"Data {choices['data']}, objective {choices['objective']}, generator "
        f"{choices['generator']}. {len(log.get('step', [])):,} steps in {minutes:.1f} minutes "
        f"({folder.status()}); the samples are of step {run.step:,}."
    )
    page = Page(folder.gallery, summary, formats)
    scores, hint = folder.evaluation(run.step), ""
    if scores is None and data is not None:
        scores = evaluation.quick(run)
        folder.save_evaluation(scores, quick=True)
        hint = " This is a quick look; python -m wgan.evaluate gives the full one."
    snapshots = {step: values.numpy() for step, values in folder.snapshots().items()}
    with style.applied():
        parts = run.kind.gallery(Subject(run.sampler, data, snapshots, run.critic, run.objective))
        page.add(next(parts))
        if scores is not None:
            caption = report.protocol(scores) + hint
            page.add(Listing("Metrics", caption, report.HEADER, report.rows(scores)))
        for part in (*parts, *curves.exhibits(log, _exact_cost(run))):
            page.add(part)
    return page.write()


def _exact_cost(run: Trained) -> str | None:
    """The cost for which the generator's loss is a Wasserstein distance and nothing else."""
    objective, train = run.config["objective"], run.config["train"]
    plain = not (
        train["column_weight"] or train["likelihood_weight"] or run.kind.spec.condition_size
    )
    is_emd = objective["_target_"] == "wgan.objectives.Emd"
    return objective.get("cost", "sqeuclidean") if is_emd and plain else None
