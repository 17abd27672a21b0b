"""Maps from one set of vectors onto another."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from support import QUIET, every_byte, holds, weights

import wgan
from wgan import WganError
from wgan._app import evaluation, verdict
from wgan._statistics.gaussians import linear_map

MAP = "data.source=true"
NAMES = ["cd3", "cd4", "cd8"]


def cells(count=1500, seed=0):
    return np.random.default_rng(seed).normal(size=(count, 3))


def true_map(rows):
    """The gradient of a convex function, which no curve for each column can imitate."""
    return 0.5 * rows + 1 + np.tanh(3 * (rows[:, :1] - rows[:, 1:2])) * [1, -1, 0]


def error(run):
    return np.sqrt(np.mean((run.transform(cells(seed=2)) - true_map(cells(seed=2))) ** 2))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("maps")
    pd.DataFrame(true_map(cells(seed=1)), columns=NAMES).to_csv(folder / "target.csv", index=False)
    source = pd.DataFrame(cells(), columns=NAMES)[NAMES[::-1]]
    source.to_csv(folder / "source.csv", index=False, sep=";", decimal=",")
    options = [f"data.source={folder / 'source.csv'}", f"run={folder / 'run'}", "train.steps=1000"]
    return wgan.fit(folder / "target.csv", [*QUIET, *options, "train.batch_size=128"])


def test_the_linear_map_is_the_symmetric_one_that_matches_two_gaussians():
    source = torch.tensor(cells(5000) @ cells(3, seed=3))
    wanted = torch.tensor([[2, 0.5, 0], [0.5, 1, -0.3], [0, -0.3, 0.7]]).double()
    matrix, offset = linear_map(source, source @ wanted + 4)
    torch.testing.assert_close(matrix, wanted, atol=1e-3, rtol=0)
    torch.testing.assert_close(offset, torch.full_like(offset, 4), atol=1e-3, rtol=0)


def test_it_learns_the_optimal_map_far_beyond_its_linear_start(run, fit):
    start = fit((true_map(cells(seed=1)), cells()), MAP, "train.steps=1")
    assert error(run) < 0.15 and error(run) < 0.6 * error(start)


def test_validation_keeps_few_rows_from_being_learned_by_heart(fit):
    options = "train.steps=400", "train.batch_size=64", "evaluation.count=10"
    best = fit((true_map(cells(60, seed=1)), cells(60)), MAP, *options)
    assert error(best) < 0.9 * error(wgan.load(best.path, checkpoint="last"))


def test_the_map_is_the_gradient_of_its_potential(run):
    rows = torch.tensor(cells(20)).float().requires_grad_()
    (gradient,) = torch.autograd.grad(run.generator._potential(rows).sum(), rows)
    torch.testing.assert_close(gradient, run.generator(None, None, rows), atol=1e-4, rtol=0)


def test_a_row_moves_alike_in_any_company_and_any_form(run, call):
    rows = cells(1100, seed=2)
    moved = run.transform(rows)
    assert moved.shape == rows.shape
    np.testing.assert_allclose(run.transform(rows[::-1])[::-1], moved, atol=1e-5)
    np.testing.assert_allclose(run.transform(rows[7]), moved[7:8], atol=1e-5)
    frame = pd.DataFrame(rows, columns=NAMES)[["cd4", "cd8", "cd3"]]
    np.testing.assert_array_equal(run.transform(frame), moved)
    frame.to_csv("new.csv", index=False, sep=";", decimal=",")
    call("sample", f"run={run.path}", "given=new.csv", "out=moved.csv")
    pd.testing.assert_frame_equal(pd.read_csv("moved.csv"), pd.DataFrame(moved, columns=NAMES))


def test_outputs_keep_the_targets_range_zeros_and_whole_numbers(fit):
    target = cells(seed=1).clip(0).astype(np.float32)
    target[:, 2] = (5 * target[:, 2]).round()
    moved = fit((target, 3 + cells()), MAP).transform(3 + 1.02 * cells(4000, seed=2))
    assert moved.dtype == np.float32 and moved.min() == 0 and (moved <= target.max(0)).all()
    np.testing.assert_allclose((moved == 0).mean(0), (target == 0).mean(0), atol=0.04)
    assert (moved[:, 2] == moved[:, 2].round()).all()


@pytest.mark.parametrize("shift", [0.5, 20])
def test_groups_stay_when_only_their_shares_differ(fit, shift):
    rng, centres = np.random.default_rng(0), 7 * np.eye(3)
    old, new = (rng.choice(3, 1500, p=shares) for shares in ([0.6, 0.3, 0.1], [0.3, 0.3, 0.4]))
    source, target = centres[old] + cells(), centres[new] + cells(seed=1) + shift

    def staying(*options):
        moved = fit((target, source), MAP, *options).transform(source) - shift
        return np.mean(np.linalg.norm(moved[:, None] - centres, axis=2).argmin(1) == old)

    assert staying("data.unbalanced=true") > 0.98 > 0.9 > staying()


def test_the_evaluation_stands_beside_no_map_and_the_linear_one(run):
    metrics = run.evaluate(against=true_map(cells(seed=3)), given=cells(seed=4))["metrics"]
    auc, move = metrics["detection_auc"], metrics["move"]
    assert auc["value"] < 0.6 < auc["linear"] < auc["unmoved"]
    true_move = np.sqrt(np.mean((true_map(cells()) - cells()) ** 2))
    assert move["unmoved"] == 0 and move["value"] == pytest.approx(true_move, rel=0.06)
    page = run.gallery().read_text()
    assert "Yes." in page and "Where rows go" in page and "unmoved" in page


def test_a_map_that_matches_the_laws_by_a_detour_gets_a_no(fit):
    trained = fit((cells(seed=1), cells()), MAP)._trained
    trained.sampler.generator.matrix.neg_()
    answer = verdict.verdict(evaluation.quick(trained), trained.kind)
    assert answer.answer == "No" and "as far as they need to" in answer.sentences[0]


def test_resuming_and_chunks_change_nothing(fit):
    sets, options = (true_map(cells(seed=1)), cells()), [MAP, "optimizer.schedule=constant"]
    whole, half = (fit(sets, *options, f"train.steps={steps}") for steps in (6, 3))
    wgan.fit(sets, [f"run={half.path}", "resume=true", "train.steps=6"])
    assert torch.equal(weights(half.path), weights(whole.path))
    chunked = fit(sets, *options, "train.steps=6", "train.chunk_size=8")
    np.testing.assert_allclose(chunked.transform(cells()), whole.transform(cells()), atol=1e-3)


def test_the_run_stores_no_row(fit):
    sets = true_map(cells(100, seed=1)), cells(100)
    stored = every_byte(fit(sets, MAP, "log.pictures=2", "evaluation.count=2").path)
    assert not any(holds(stored, row) for rows in sets for row in rows)


def test_exports_move_rows_as_the_run_does(run):
    rows, moved = cells(5, seed=2), run.transform(cells(5, seed=2))
    for name in "map.pt2", "map.onnx":
        run.export(name)
    program = torch.export.load("map.pt2").module()
    np.testing.assert_allclose(program(torch.tensor(rows)), moved, atol=1e-5)
    (found,) = onnxruntime.InferenceSession("map.onnx").run(None, {"given": rows})
    np.testing.assert_allclose(found, moved, atol=1e-4)
    assert json.loads(Path("map.onnx.json").read_text())["names"] == NAMES
    run.export("shared", format="run")
    np.testing.assert_array_equal(wgan.load("shared").transform(rows), moved)
    assert not holds(every_byte(Path("shared")), "source.csv")


def test_a_data_frame_comes_back_with_its_names_and_index(run):
    rows = pd.DataFrame(cells(3), index=[*"xyz"], columns=NAMES)
    moved = run.transform(rows[NAMES[::-1]])
    pd.testing.assert_frame_equal(moved, pd.DataFrame(run.transform(cells(3)), [*"xyz"], NAMES))


def test_the_source_may_have_any_name_and_may_move(call):
    np.save("target.npy", cells(100) + 1)
    np.save(name := "day 1 (raw), old.npy", cells(100))
    wgan.fit("target.npy", [*QUIET, f"data.source={name}", "run=map", "train.steps=1"])
    Path(name).rename("moved.npy")
    call("evaluate", "run=map", "data.source=moved.npy")
    assert "detour" in json.loads(Path("map/evaluation.json").read_text())["metrics"]
    again = wgan.fit(None, ["run=map", "resume=true", "data.source=moved.npy", "train.steps=2"])
    assert len(again.history()) == 2


def test_the_source_is_never_overwritten(run):
    with pytest.raises(WganError, match="training data"):
        run.write_samples(run.path.parent / "source.csv", 1, given=cells(), overwrite=True)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ((cells(), cells()[:, :2]), [MAP], "source has 2 column.*target has 3"),
        (
            (pd.DataFrame(cells(), columns=NAMES), pd.DataFrame(cells(), columns=[*"ab", "cd8"])),
            [MAP],
            "other columns: only one has a, b, cd3, cd4",
        ),
        (cells(), [MAP], "needs both sets"),
        (cells(), ["data.source=absent.npy"], "absent.npy does not exist"),
        ((cells(), cells(20)), [MAP], "source has 20 rows"),
        ((cells(), cells()), [MAP, "data.label=true"], "does not go with"),
        ((cells(), cells()), [MAP, "generator=mlp"], "cannot read data.source"),
        ((cells(), cells()), [MAP, "data=table"], "Use data=array"),
        ((pd.DataFrame({"a": [*"xy"] * 20}), cells()), [MAP], "A map moves only numbers"),
        (cells(), ["data.unbalanced=true"], "is for a map"),
        (cells(), ["generator=map"], "is for runs with data.source"),
    ],
)
def test_sets_that_cannot_be_mapped_are_refused(fit, data, options, message):
    with pytest.raises(WganError, match=message):
        fit(data, *options)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda run: run.transform(cells()[:, :2]), "2 column.*the run has 3"),
        (lambda run: run.transform([[1, np.nan, 2], [1, 2, 3]]), "missing"),
        (lambda run: run.transform(np.exp(4 + cells())), "Give rows in its units"),
        (lambda run: run.sample(5), "is a map. Add given="),
        (lambda run: run.sample(5, given=cells()), "one row for each row"),
        (lambda run: run.generate(cells()), "needs its inputs"),
        (lambda run: run.evaluate(against=cells()), "Add given="),
        (lambda run: run.export("map.pt2", any_size=True), "any_size"),
    ],
)
def test_requests_that_do_not_suit_a_map_are_refused(run, use, message):
    with pytest.raises(WganError, match=message):
        use(run)


def test_another_run_does_not_transform(fit):
    with pytest.raises(WganError, match="is no map"):
        fit(cells(100)).transform(cells())
