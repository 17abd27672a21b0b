import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import ks_2samp
from support import ENVIRONMENT, QUIET, TABLE_TRANSPORT, people, rows

import wgan
from wgan.data import Schema, TableSource


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("table")
    people(600).to_csv(folder / "people.csv", index=False, na_rep="NA")
    options = (
        "train.steps=400",
        "evaluation.count=20",
        "train.batch_size=64",
        f"run={folder / 'run'}",
    )
    return wgan.fit(folder / "people.csv", [*QUIET, *options])


def test_structure_survives(run):
    real, fake = people(600), run.sample(5000)
    assert (
        list(fake) == list(real) and fake["id"].is_unique and not fake["id"].isin(real["id"]).any()
    )
    assert set(zip(fake["school"], fake["years"], strict=True)) == set(
        zip(real["school"], real["years"], strict=True)
    )
    assert (fake["gain"] == 0).mean() == pytest.approx((real["gain"] == 0).mean(), abs=0.05)
    assert fake["height"].isna().mean() == pytest.approx(0.1, abs=0.04)
    assert fake["height"].corr(fake["years"]) > 0.8 and (fake["country"] == "Åland").all()
    assert (fake["height"].dropna().round(1) == fake["height"].dropna()).all()
    for name in ("height", "gain", "joined"):
        assert real[name].min() <= fake[name].min() and fake[name].max() <= real[name].max()


def test_a_small_table_is_not_memorised(run):
    real, fake = people(600), run.sample(2000)
    assert len(fake.merge(real, on=["height", "joined", "zip", "years"])) < 20
    metrics = run.evaluate(target="school")["metrics"]
    assert (
        metrics["train_distance_ratio"]["value"] > 0.8 and metrics["detection_auc"]["value"] < 0.7
    )


def test_files_keep_text_as_text(run):
    run.write_samples("a.csv", 9000)
    run.write_samples("a.parquet", 9000)
    texts = pd.read_csv("a.csv", dtype=str, keep_default_na=False)
    assert set(texts["school"]) == {"basic", "'=1+1", "<b>high</b>"} and "00501" in set(
        texts["zip"]
    )
    assert texts["height"].str.fullmatch(r"\d+\.\d|NA").all() and texts["id"].is_unique
    assert texts["joined"].str.fullmatch(r"\d{4}-\d\d-\d\d").all()
    pd.testing.assert_frame_equal(pd.read_parquet("a.parquet"), run.sample(9000))


def test_markup_stays_text_in_the_gallery(fit):
    page = fit(people().assign(**{"<i>$x^$": ["<b>a", "<b>b"] * 200})).gallery().read_text()
    assert "&lt;b&gt;" in page and "&lt;i&gt;" in page and "<b>" not in page and "<i>" not in page


WRITE = """
import sys, wgan
run = wgan.load(sys.argv[1])
for count in (50_000, 650_000):
    run.write_samples(sys.argv[2], count, overwrite=True)
    print(next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the process's peak from /proc")
@pytest.mark.parametrize("out", ["a.parquet", "a.csv"])
def test_writing_takes_no_more_memory_for_more_rows(fit, out):
    run = fit(people(), "generator.width=8")
    words = [sys.executable, "-c", WRITE, run.path, out]
    few, many = map(int, subprocess.check_output(words, env=ENVIRONMENT).split())
    # Holding the additional rows would take 43 MB as floats, and more as text.
    assert many - few < 25_000


def test_scoring_against_another_file(run):
    other = people(300).iloc[:, ::-1].assign(zip="elsewhere")
    other.to_csv("other.csv", index=False)
    metrics = run.evaluate(against="other.csv")["metrics"]
    assert (
        metrics["column/zip"]["value"] == pytest.approx(1)
        and metrics["column/school"]["value"] < 0.15
    )
    assert Path(run.path, "evaluation.json").exists()


def test_a_csv_of_samples_is_read_back_as_it_was_drawn(fit):
    late = pd.to_timedelta(np.arange(400) % 50 - 25, "min")
    run = fit(people().assign(**{"-late": late}))
    run.write_samples("own.csv", 200)
    trained = run._trained
    read, used = (
        TableSource().load_like(Path("own.csv"), trained.schema).store,
        trained.kind.codec.varying,
    )
    assert "'=1+1" in Path("own.csv").read_text()
    np.testing.assert_array_equal(read[:, used], trained.sampler.sample(200)[:, used])


@pytest.mark.parametrize(
    ("trained", "other", "codes"),
    [
        (["DE", "NA", ""], ["NA", "", "", "DE", "Peru"], [1, np.nan, np.nan, 0, 2]),
        (["DE", "NA", ""], ["NA", "NA", "", "Peru"], [1, 1, np.nan, 2]),
        (["DE", "Peru", "NA"], ["NA", "DE", "FR"], [np.nan, 0, 2]),
        (["no", "yes", "-"], ["YES", "No", "-", "perhaps"], [1, 0, np.nan, 2]),
    ],
)
def test_another_files_cells_mean_what_they_did_in_training(trained, other, codes):
    for name, cells in ("trained.csv", trained * 30), ("other.csv", other):
        pd.DataFrame({"cell": cells, "size": np.arange(len(cells)) / 7}).to_csv(name, index=False)
    source = TableSource("trained.csv")
    data = source.load()
    read = source.load_like(Path("other.csv"), Schema(data.spec, data.codec)).store
    np.testing.assert_array_equal(read[:, 0], codes)


def test_a_frame_keeps_its_types(fit):
    rng = np.random.default_rng(0)
    frame = people(100).assign(
        small=rng.random(100).astype("float32"),
        gaps=pd.array(rng.choice([1, 2, None], 100), "Int16"),
        grade=pd.Categorical(rng.choice([1, 2, 3], 100)),
        seen=pd.Timestamp("2024-03-01", tz="Europe/Paris")
        + pd.to_timedelta(rng.integers(0, 9999, 100), "s"),
        unknown=np.nan,
    )
    fake = fit(frame).sample(500)
    for name in frame:
        textual = pd.api.types.is_string_dtype(frame[name])
        assert (
            pd.api.types.is_string_dtype(fake[name])
            if textual
            else fake[name].dtype == frame[name].dtype
        )
    assert frame["seen"].min() <= fake["seen"].min() and fake["seen"].max() <= frame["seen"].max()


def test_a_label_fixes_its_column_and_those_that_follow(fit):
    run = fit(people(), "data.label=school")
    assert set(run.sample(50, label="basic")["years"]) == {8}
    assert run.sample(500)["school"].nunique() == 3
    with pytest.raises(wgan.WganError, match="Did you mean basic"):
        run.sample(1, label="basik")


def test_a_declared_category_seen_once_survives(fit):
    frame = pd.DataFrame({"x": np.arange(300) % 7, "kind": ["common"] * 290 + list("abcdefghij")})
    assert fit(frame, "data.types.kind=category").sample(20_000)["kind"].nunique() == 11


def test_close_relations_survive_in_a_few_hundred_rows(fit):
    rng = np.random.default_rng(0)
    radius, kind = rng.lognormal(size=300), rng.integers(0, 2, 300)
    frame = pd.DataFrame(
        {
            "kind": np.array(["a", "b"])[kind],
            "radius": radius,
            "area": radius**2 * rng.lognormal(0, 0.1, 300),
            "half_known": np.where(rng.random(300) < 0.5, np.nan, -radius),
            "one_or_nothing": np.where(rng.random(300) < 0.7, np.nan, 1.5),
            "shifted": rng.normal(2 * kind),
            **{f"noise{index}": rng.normal(size=300) for index in range(8)},
        }
    )
    fake = fit(frame).sample(4000)
    ranks = fake.corr("spearman", numeric_only=True)["radius"]
    assert ranks["area"] > 0.97 and ranks["half_known"] < -0.8
    assert ranks.filter(like="noise").abs().mean() < 0.05
    assert fake.groupby("kind")["shifted"].mean().diff()["b"] == pytest.approx(2, abs=0.35)
    assert fake["half_known"].isna().mean() == pytest.approx(0.5, abs=0.07)
    for name in ("area", "half_known"):
        assert ks_2samp(fake[name].dropna(), frame[name].dropna()).statistic < 0.07


def test_a_label_moves_the_numbers_from_the_start(fit):
    run = fit(people(), "data.label=school")
    means = [run.sample(500, label=name)["height"].mean() for name in ("basic", "<b>high</b>")]
    assert means == pytest.approx([160, 180], abs=2)


def test_no_sample_falls_between_two_seasons(fit):
    rng = np.random.default_rng(0)
    season = rng.integers(0, 3, 300)
    fake = fit(pd.DataFrame({"season": season, "day": 365 * season + 30 * rng.random(300)})).sample(
        5000
    )
    assert (fake["day"] - 365 * fake["season"]).between(0, 30).all()


def test_a_run_keeps_its_codes_when_they_would_now_be_chosen_otherwise(fit, monkeypatch):
    whole, part = (fit(people(), "optimizer.schedule=constant", f"train.steps={n}") for n in (6, 3))
    monkeypatch.setattr("wgan.data._table.coding._gaps", lambda distinct, reach: True)
    resumed = wgan.fit(people(), [f"run={part.path}", "resume=true", "train.steps=6"])
    pd.testing.assert_frame_equal(resumed.sample(100), whole.sample(100))


def trips(count=1500):
    rng = np.random.default_rng(0)
    start = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 10**7, count), "s")
    took = pd.to_timedelta(rng.integers(60, 3000, count), "s")
    rows = pd.DataFrame({"start": start, "end": start + took, "month": start.month})
    rows["stop"], rows["price"] = rng.integers(0, 9, count), rng.uniform(1, 9, count).round(2)
    return rows.assign(zone=rows.stop // 3, total=(rows.price * rows.stop).round(2))


def test_the_evaluation_sees_broken_rules(fit):
    kept, loose = (
        {key: each["value"] for key, each in fit(trips(), option).evaluate()["metrics"].items()}
        for option in ("data.find_rules=true", "data.find_rules=false")
    )
    assert kept["rules_broken"] == kept["rule/end >= start"] == kept["exact_copies"] == 0
    assert 0.3 < loose["rule/end >= start"] < 0.6 < loose["rule/total = stop * price"]
    assert kept["detection_auc"] < 0.75 and loose["detection_auc"] > 0.95


def test_exact_copies_are_counted(fit):
    run = fit(trips(100))
    data = run._trained.data
    rows = np.r_[data.train.values(slice(3)), data.test.values(slice(9))]
    assert run._trained.kind.copying(data.train, rows) == {"exact_copies": 0.25}


def test_an_export_keeps_the_rules(fit):
    run = fit(trips(300))
    sampler = run._trained.sampler
    noise = torch.randn(200, sampler.noise_size)
    runtime = pytest.importorskip("onnxruntime", reason="needs the export extra")
    session = runtime.InferenceSession(run.export("model.onnx")[0])
    (got,) = session.run(None, {"noise": noise.numpy()})
    assert len(sampler.codec.rules) >= 4
    assert not any(rule.broken(sampler.codec.columns, got).any() for rule in sampler.codec.rules)
    assert (np.abs(got - sampler(noise).numpy()) < 1.5).all(1).mean() > 0.95


@pytest.mark.parametrize("label", [[], ["data.label=member"]])
def test_the_likelihood_is_that_of_the_samples(fit, label):
    rows = people()[["school", "zip", "member"]].assign(
        n=np.arange(400) % 3 + np.arange(400) // 300
    )
    generator = fit(rows, *label, "train.steps=20", "optimizer.lr=0.1")._trained.sampler.generator
    labels = torch.ones(40_000, dtype=torch.long) if label else None
    samples, counts = generator(torch.randn(40_000, generator.noise_size), labels).unique(
        dim=0, return_counts=True
    )
    chances = generator.log_likelihood(samples, labels[: len(samples)] if label else None).exp()
    assert (chances - counts / 40_000).abs().max() < 0.006


def test_steps_between_transports_train_on_the_likelihood(fit):
    options = *TABLE_TRANSPORT, "objective.transport_every=3"
    runs = [fit(people(), *options, "train.steps=6", f"train.chunk_size={n}") for n in ("null", 5)]
    whole, chunked = (rows(run.path) for run in runs)
    assert ["loss/critic" in row for row in whole] == [True, False, False] * 2
    for key in ("loss/generator", "gradient_norm/generator"):
        assert [row[key] for row in whole] == pytest.approx([row[key] for row in chunked], rel=1e-3)
    with pytest.raises(wgan.WganError, match="needs a likelihood"):
        fit(people(), *options, "objective.terms.likelihood.weight=0")
