"""The gallery of one run."""

from collections.abc import Sequence
from pathlib import Path

from wgan._app import evaluation, verdict
from wgan._app.trained import Trained
from wgan._kinds.base import Subject
from wgan._metrics import report
from wgan._plots import curves, style
from wgan._plots.page import Listing, Page
from wgan._runtime import WganError, notify, say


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
    if data is not None:
        quick = evaluation.quick(run, start=run.at_the_start())
        folder.save_evaluation(quick, quick=True)
        page.add(opening := verdict.listing(quick, run.kind))
        say(f"{opening.title} {opening.caption}")
        if scores is None:
            scores, hint = (
                quick,
                " This is a quick look; python -m wgan.evaluate gives the full one.",
            )
    snapshots = {step: values.numpy() for step, values in folder.snapshots().items()}
    with style.applied():
        parts = run.kind.gallery(
            Subject(run.sampler, data, snapshots, run.critic, run.objective, scores)
        )
        for part in (*parts, *curves.exhibits(log, _exact_cost(run))):
            page.add(part)
    if scores is not None:
        page.add(
            Listing(
                "Metrics",
                report.protocol(scores) + hint,
                report.header(scores),
                report.rows(scores),
            )
        )
    return page.write()


def _exact_cost(run: Trained) -> str | None:
    """The cost for which the generator's loss is a Wasserstein distance and nothing else."""
    objective = run.config["objective"]
    terms = [term for term in objective.get("terms", {}).values() if term.get("weight", 1)]
    terms += [objective] * ("_target_" in objective)
    is_emd = [term["_target_"] for term in terms] == ["wgan.objectives.Emd"]
    plain = is_emd and not run.kind.spec.condition_size
    return (objective | terms[0]).get("cost", "sqeuclidean") if plain else None
