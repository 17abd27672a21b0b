import io

import numpy as np
import pytest
import torch
from support import OBJECTIVES, QUIET, command, events, people, rows, some_data

from wgan._training.monitoring.display import Display
from wgan._training.monitoring.memory import MemoryMeter, Watchdog
from wgan._training.step import Step


def test_both_logs_hold_every_step_under_the_same_keys(fit):
    run = fit(None, "data=moons", "train.steps=30", "log.pictures=3", "evaluation.count=2").path
    logged = rows(run)
    assert [row["step"] for row in logged] == list(range(1, 31))
    for key in (
        "loss/generator",
        "loss/critic",
        "time/step_seconds",
        "memory/rss_bytes",
        "solver/iterations",
        "solver/residual",
    ):
        assert [value.simple_value for _, value in events(run, key)] == pytest.approx(
            [row[key] for row in logged]
        )
    assert not any("gpu" in key for key in logged[0]) and len(events(run, "samples")) == 4


def test_minutes_set_the_budget_and_the_schedule(fit):
    run = fit(None, "train.steps=null", "train.minutes=0.03", "optimizer.warmup=0")
    rates = [row["optimizer/lr"] for row in rows(run.path)]
    assert (
        run._trained.folder.meta()["seconds"] >= 1.8
        and rates == sorted(rates, reverse=True)
        and rates[-1] < rates[0]
    )


def test_overfitting_stops_early_and_the_best_is_used(fit):
    options = (
        "train.steps=3000",
        "evaluation.count=60",
        "evaluation.patience=2",
        "optimizer.lr=0.02",
    )
    run = fit(people(60), *options)
    scores = {
        row["step"]: row["validation/score"] for row in rows(run.path) if "validation/score" in row
    }
    assert (
        run.step == min(scores, key=scores.get) == list(scores)[-3] and len(rows(run.path)) < 3000
    )


def test_cuda_memory_comes_from_one_call_and_the_peak_is_per_step(monkeypatch):
    allocated = {"current": 10, "peak": 30}
    counters = {"allocated_bytes": {"all": allocated}, "reserved_bytes": {"all": {"current": 50}}}
    monkeypatch.setattr(torch.cuda, "memory_stats_as_nested_dict", lambda device: counters)
    monkeypatch.setattr(
        torch.cuda, "reset_peak_memory_stats", lambda device: allocated.update(peak=10)
    )
    meter = MemoryMeter(torch.device("cuda", 0))
    assert [list(meter.read().values())[1:] for _ in range(2)] == [[10, 50, 30], [10, 50, 10]]


def test_mps_has_no_peak(monkeypatch):
    monkeypatch.setattr(torch.mps, "current_allocated_memory", lambda: 1)
    monkeypatch.setattr(torch.mps, "driver_allocated_memory", lambda: 2)
    assert list(MemoryMeter(torch.device("mps")).read())[1:] == [
        "memory/gpu_allocated_bytes",
        "memory/gpu_reserved_bytes",
    ]


def test_the_watchdog_gives_the_rate_and_ignores_jumps_and_spikes():
    def warnings(series):
        watchdog = Watchdog()
        return [text for value in series if (text := watchdog.observe({"memory/rss_bytes": value}))]

    steps = np.arange(2000)
    assert not warnings(5e8 + 1e8 * (steps > 300) + 1e9 * (steps % 70 == 0))
    (warning,) = warnings(5e8 + 3e5 * steps)
    assert "0.3 MB a step" in warning


def test_a_leaking_objective_is_reported_once():
    options = (
        "objective=emd",
        "objective.terms.emd._target_=faulty.Leaking",
        "generator=mlp",
        "train.steps=900",
    )
    assert command("wgan.train", *QUIET, *options).stderr.count("grows steadily") == 1


def test_a_terminal_gets_a_bar(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr("sys.stderr", terminal)
    row = {"step": 5, "loss/generator": 1.5, "time/step_seconds": 0.1, "memory/rss_bytes": 2e8}
    display = Display(0)
    display.show([row], 0.5)
    display.close()
    assert all(part in terminal.getvalue() for part in ("50%|", "G 1.5", "10/s", "200 MB", "left"))


@pytest.mark.parametrize(
    ("kind", "objective"),
    [("points", name) for name in OBJECTIVES]
    + [("images", "critic_drift"), ("table", "critic_drift")],
)
def test_no_step_makes_a_tensor_on_the_default_device(fit, monkeypatch, kind, objective):
    update = Step._update

    def guarded(*arguments):
        with torch.device("meta"):
            return update(*arguments)

    data, options = some_data(kind, labelled=True)
    options += [
        f"objective={objective}",
        *["train.augment=[translate,cutout]"] * (kind == "images"),
    ]
    plain = rows(fit(data, *options).path)[-1]["loss/generator"]
    monkeypatch.setattr(Step, "_update", guarded)
    assert rows(fit(data, *options).path)[-1]["loss/generator"] == plain
