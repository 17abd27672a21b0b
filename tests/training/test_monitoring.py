import io
import threading
import time
from unittest import mock

import numpy as np
import pytest
import torch
from support import OBJECTIVES, QUIET, command, events, people, rows, some_data

import wgan
from wgan._kinds import Points
from wgan._training.monitoring import step_log
from wgan._training.monitoring.memory import MemoryMeter, Watchdog
from wgan._training.monitoring.step_log import Display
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
    assert meter.read(least_peak=40)["memory/gpu_peak_bytes"] == 40


def test_a_gpu_is_waited_for_one_bunch_late_and_the_wait_counts_as_steps(monkeypatch):
    arrivals = []

    def record_event():
        arrivals.append(mock.Mock(side_effect=lambda: time.sleep(0.02)))
        return mock.Mock(synchronize=arrivals[-1])

    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda: mock.Mock(record_event=record_event))
    journal = mock.Mock()
    log = step_log.StepLog(journal, 0.0, torch.device("cuda"))
    log.display = mock.Mock()
    for step, wait, written in ((1, False, 0), (2, False, 1), (3, True, 3)):
        log.add({"step": step, "loss/generator": torch.tensor(2.0 * step), "time/step_seconds": 0})
        log.flush(0.5, wait)
        assert journal.write.call_count == written and arrivals[-1].called == wait
    logged = [call.args[0][0] for call in journal.write.call_args_list]
    assert [row["loss/generator"] for row in logged] == [2, 4, 6]
    assert [row["time/step_seconds"] >= 0.02 for row in logged] == [False, True, True]


def test_steps_go_on_while_a_picture_is_drawn(fit, monkeypatch):
    validated, waits = threading.Event(), []

    def preview(self, real, fake):
        waits.append(validated.wait(20) if waits else True)  # The first comes before any step.
        return np.zeros((2, 2, 3), np.uint8)

    monkeypatch.setattr(Points, "preview", preview)
    options = "train.steps=9", "log.pictures=3", "evaluation.count=1"
    run = fit(None, *options, callback=lambda step, row: validated.set() if step == 9 else None)
    assert waits == [True] * 4 and [step for step, _ in events(run.path, "samples")] == [0, 1, 4, 9]


def test_a_picture_that_cannot_be_saved_stops_the_run_with_its_cause(fit, monkeypatch):
    full = mock.Mock(side_effect=[None, OSError(28, "No space left on device")])
    monkeypatch.setattr("wgan._runs.folder.RunFolder.save_snapshot", full)
    with pytest.raises(wgan.WganError, match="disk is full"):
        fit(None, "log.pictures=1")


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


def test_the_rates_slow_down_in_a_long_run(fit):
    steady = "optimizer.schedule=constant", "optimizer.warmup=0", "optimizer.lr=0.012"
    run = fit(None, *steady, "optimizer.slow_after=2", "train.steps=4")
    assert [row["optimizer/lr"] for row in rows(run.path)] == pytest.approx(
        [0.012, 0.012, 0.008, 0.006]
    )
