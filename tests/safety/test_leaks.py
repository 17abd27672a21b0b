"""A run, its samples and its exports give no real value away. Planted ones are searched for."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from faker import Faker
from support import KINDS, QUIET, ROOT, blobs, drawn, every_byte, holds, people, some_data

import wgan
from wgan import WganError
from wgan.data._files.tables import stand_ins
from wgan.data._files.tables.column import Column

RNG = np.random.default_rng(0)


def made_up(locale, method, count=40):
    faker = Faker(locale)
    faker.seed_instance(1)
    return [getattr(faker.unique, method)() for _ in range(count)]


def everything_from(run):
    run.write_samples(run.path / "samples.csv", 3000)
    return every_byte(run.path)


def test_the_search_finds_what_is_planted():
    Path("planted").mkdir()
    people().assign(ssn="078-05-1120").to_parquet("planted/t.parquet", compression="gzip")
    np.savez_compressed("planted/x.npz", blobs()[0])
    content = every_byte("planted")
    assert holds(content, "078-05-1120") and holds(content, blobs()[0][7])


def test_data_in_memory_stays_with_its_owner(fit):
    frame = people().assign(ssn=[f"078-05-{number:04}" for number in range(400)])
    run = fit(frame, "data.drop=[ssn]", "log.gallery=true")
    assert not holds(every_byte(run.path), "078-05-") and not list(run.path.glob("input*"))
    report, opened = run.evaluate(), wgan.load(run.path)
    assert opened.sample(5).equals(run.sample(5))
    with pytest.raises(WganError, match=r"keeps no copy.*wgan\.load\(run, data="):
        opened.evaluate()
    assert wgan.load(run.path, data=frame).evaluate() == report
    with pytest.raises(WganError, match="is other data"):
        wgan.load(run.path, data=frame[1:])
    resume = [f"run={run.path}", "resume=true", "train.steps=5"]
    with pytest.raises(WganError, match="keeps no copy"):
        wgan.fit(None, resume)
    assert wgan.fit(frame, resume).step == 5


@pytest.mark.parametrize("kind", ["array", "table", "signals"])
def test_the_highest_value_is_neither_stored_nor_sampled(fit, kind):
    values = np.exp(RNG.normal(10, 1, (400, 6))).round(2)
    options = f"data={kind}", "train.steps=1"
    as_data = pd.DataFrame if kind == "table" else np.asarray
    row = fit(as_data(values), *options)._trained.data.train.indices[0]
    values[row, 2] = highest = 1_234_567.75
    run = fit(as_data(values), *options)
    assert np.asarray(run.sample(5000)).max() < highest / 2
    assert not holds(every_byte(run.path), highest)


def test_no_real_condition_is_kept(fit):
    recording = RNG.normal(size=3000).cumsum()
    windows = np.lib.stride_tricks.sliding_window_view(recording, 12)
    past, future = windows[:, :8], windows[:, 8:]
    run = fit((future, past), "data.condition=true")
    content = every_byte(run.path)
    assert not any(holds(content, row[:3]) for row in past)
    examples = run._trained.sampler.draw(2000, RNG)[1].vectors
    assert np.corrcoef(examples.T)[0, 1] > 0.95 and abs(examples.std() - 1) < 0.1


@pytest.mark.parametrize("kind", KINDS)
def test_a_run_for_a_colleague(fit, call, kind, tmp_path):
    data, options = some_data(kind, labelled=True)
    earlier = fit(data, *options)
    run = fit(data, *options, f"init={earlier.path}", "log.pictures=2")
    call("export", f"run={run.path}", "format=run", "out=model")
    expected = run.sample(20, seed=3)
    shutil.rmtree(run.path)
    assert np.array_equal(
        *(np.asarray(x, str) for x in (wgan.load("model").sample(20, 3), expected))
    )
    files = sorted(path.name for path in Path("model").rglob("*") if path.is_file())
    assert files == ["config.yaml", "meta.json", "step-000000003.pt"]
    content = every_byte("model")
    assert not any(holds(content, str(folder)) for folder in (tmp_path, ROOT, sys.prefix))
    if kind != "table":
        assert not any(holds(content, sample.ravel()[:3]) for sample in data[0])
        assert not any(sample.tobytes() in content for sample in data[0])
    with pytest.raises(WganError, match=r"cannot resume.*init=model"):
        wgan.fit(data, ["run=model", "resume=true"])
    assert fit(data, *options, "init=model").step == 3


def test_an_old_run_is_handed_over_without_its_copy_and_its_conditions():
    source = ROOT / "tests/fixtures/format-5/steered"
    wgan.load(source).export("model", "run")
    conditions, content = np.load(source / "input.npz")["conditions"], every_byte("model")
    assert any(holds(every_byte(source / "checkpoints"), row) for row in conditions)
    assert not any(holds(content, row) for row in conditions)
    at = {"condition": conditions[0], "label": wgan.load(source).classes[0]}
    np.testing.assert_array_equal(
        wgan.load("model").sample(5, **at), wgan.load(source).sample(5, **at)
    )


@pytest.mark.parametrize("out", ["g.onnx", "g.pt2"])
def test_an_export_names_no_path(fit, out):
    pytest.importorskip("onnxscript")
    fit(blobs()[0]).export(out)
    assert not any(holds(every_byte(out), str(folder)) for folder in (ROOT, sys.prefix))


@pytest.mark.parametrize("dtype", ["str", "category"])
@pytest.mark.parametrize("label", [[], ["data.label=reason"]])
def test_text_that_few_rows_share_is_not_kept(fit, dtype, label):
    rare = [*(f"Anruf von Frau Kessler {n}" for n in range(15)), *(f"患者{n}号" for n in range(15))]
    reasons = pd.Series([*RNG.choice(["late", "lost", "broken"], 370), *rare], dtype=dtype)
    run = fit(people().assign(reason=reasons), *label)
    content = everything_from(run)
    assert not holds(content, "Kessler") and not holds(content, "患者")
    shares = run.sample(4000).reason.value_counts(normalize=True)
    assert set(shares.index) == {"late", "lost", "broken", "(other)"}
    assert shares["(other)"] == pytest.approx(30 / 400, abs=0.03)


@pytest.mark.parametrize(
    ("header", "values"),
    [
        ("姓名", made_up("zh_CN", "name")),
        ("ФИО", made_up("ru_RU", "name")),
        ("x", made_up("ru_RU", "name", 8)),
        ("name", made_up("sw", "name")),
        ("customer", made_up("th_TH", "name")),
        ("handle", made_up("en_US", "user_name")),
        ("host", made_up("en_US", "ipv4", 6)),
        ("from", [f"Bob <bob{n}@b.org>" for n in range(4)]),
        ("电话", RNG.integers(13_000_000_000, 18_999_999_999, 60).tolist()),
        ("mrn", RNG.integers(10_000_000, 99_999_999, 60).tolist()),
        ("mrn", list(range(40_000_001, 40_000_061))),
    ],
    ids=lambda value: str(value)[:12],
)
def test_values_that_may_be_personal_get_stand_ins(fit, capsys, header, values):
    people().assign(**{header: RNG.choice(values, 400)}).to_csv("t.csv", index=False)
    run = fit("t.csv")
    assert f"data.types.{header}=" in capsys.readouterr().out
    assert set(run.sample(3000)[header].astype(str)).isdisjoint(map(str, values))
    content = everything_from(run)
    assert not any(holds(content, value) for value in values)


def test_long_numbers_that_do_not_repeat_are_numbers_but_not_the_real_ones(fit):
    phones = RNG.integers(13_000_000_000, 18_999_999_999, 400)
    run = fit(people().assign(number=phones))
    sampled = run.sample(3000).number
    assert sampled.between(phones.min(), phones.max()).all() and set(sampled).isdisjoint(phones)
    content = every_byte(run.path)
    assert not any(holds(content, phone) for phone in phones)


def test_countries_are_learned_however_many():
    countries = made_up("en_US", "country", 60)
    _, fake = drawn(people().assign(born=countries * 6 + countries[:40]))
    assert set(fake.born) == set(countries)


def test_no_real_name_is_used_where_all_names_are_taken():
    names = list(stand_ins._faker().provider("faker.providers.person").first_names)
    column = Column("first", "name", shapes=["{{first_name}}"], taken=stand_ins.taken(names))
    assert set(stand_ins.stand_ins(column, np.zeros(50), 0)).isdisjoint(names)


def test_a_category_that_no_row_uses_is_gone(fit):
    wards = pd.Categorical(RNG.choice(["a", "b"], 400), ["b", "psychiatry", "a"], ordered=True)
    run = fit(people().assign(ward=wards))
    assert list(run.sample(5).ward.cat.categories) == ["b", "a"]
    assert not holds(every_byte(run.path), "psychiatry")


def edit(folder, section, **changes):
    config = yaml.safe_load(Path(folder, "config.yaml").read_text())
    config[section] |= changes
    Path(folder, "config.yaml").write_text(yaml.safe_dump(config))


def test_a_strangers_sweep_imports_nothing(call):
    sweep = ["-m", *QUIET, "train.steps=1", "seed=0,1", "run=sweep"]
    call("train", *sweep)
    shutil.copytree("sweep/0-seed=0", "sweep/extra")
    Path("planted.py").write_text("open('imported', 'w').close()")
    for job in ("sweep/0-seed=0", "sweep/extra"):
        edit(job, "generator", _target_="planted.Generator")
        edit(job, "log", gallery=True)
    with pytest.raises(SystemExit, match="trust=true"):
        call("train", *sweep, "resume=true")
    assert not Path("imported").exists()


@pytest.mark.parametrize("content", ["a,b,c\n1,2,hunter2\n", "hunter2,b\n" + "1,2\n3,5\n" * 9])
def test_a_strangers_run_shows_nothing_of_another_file(fit, call, capsys, content):
    pd.DataFrame(blobs()[0], columns=list("abc")).to_csv("t.csv", index=False)
    run = fit("t.csv", "data=array")
    Path("secret.csv").write_text(content)
    edit(run.path, "data", path=str(Path("secret.csv").absolute()))
    with pytest.raises(SystemExit, match="is other data") as refusal:
        call("evaluate", f"run={run.path}")
    call("gallery", f"run={run.path}")
    assert "hunter2" not in str(refusal.value) + str(capsys.readouterr())
    assert not holds(every_byte(run.path), "hunter2")


def test_a_strangers_run_fetches_nothing(fit, monkeypatch):
    run, fetched = fit(*some_data("images")[:1]), []
    config = yaml.safe_load((run.path / "config.yaml").read_text())
    config["data"] = {"_target_": "wgan.data.Mnist", "url": "http://127.0.0.1:9/"}
    (run.path / "config.yaml").write_text(yaml.safe_dump(config))
    monkeypatch.setenv("XDG_CACHE_HOME", "cache")
    monkeypatch.setattr("wgan.data._sources.mnist.SYSTEM_FOLDER", Path("nowhere"))
    monkeypatch.setattr("urllib.request.urlopen", lambda url, **_: fetched.append(url))
    with pytest.raises(WganError, match="only a trusted run may download"):
        wgan.load(run.path).evaluate()
    assert not fetched
