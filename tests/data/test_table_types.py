import datetime
import decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet
from support import drawn

import wgan
from wgan import WganError

N = 400
RNG = np.random.default_rng(0)
DAYS = pd.Series(pd.Timestamp("2022-01-01") + pd.to_timedelta(RNG.integers(0, 900, N), "D"))
SECONDS = pd.Series(pd.to_timedelta(RNG.integers(0, 86400, N), "s"))
NUMBERS = RNG.integers(0, 900, N)


def from_csv(options=None, **columns):
    pd.DataFrame(columns | {"n": NUMBERS % 7}).to_csv("t.csv", index=False)
    return drawn("t.csv", **options or {})


def typed_frame():
    levels = pd.Categorical(
        RNG.choice(["low", "NA", "high"], N), ["low", "NA", "high", "unused"], True
    )
    money = [decimal.Decimal(int(each)).scaleb(-2) for each in RNG.integers(0, 10**5, N)]
    return pd.DataFrame(
        {
            "level": levels,
            "stars": pd.Categorical(NUMBERS % 3, [2, 1, 0], ordered=True),
            "many": pd.Categorical([f"k{each}" for each in np.arange(N) % 260]),
            "day": DAYS.dt.date.where(NUMBERS > 50, None),
            "arrow_day": DAYS.sample(frac=1, random_state=1)
            .dt.date.astype("date32[pyarrow]")
            .array,
            "money": money,
            "arrow_money": pd.array(money[::-1], pd.ArrowDtype(pa.decimal128(9, 2))),
            "clock": (DAYS + SECONDS).dt.time,
            "took": (SECONDS[::-1] * 3).dt.as_unit("ms").array,
            "local": DAYS.dt.tz_localize("Europe/Berlin").dt.as_unit("ns")[::-1].array,
            "long": RNG.integers(10**18, 9 * 10**18, N),
            "small": RNG.integers(0, 200, N).astype("uint8"),
            "gappy": pd.array(np.where(NUMBERS > 99, NUMBERS // 9, None), "Int16"),
            "single": RNG.random(N).astype("float32"),
            "flag": RNG.random(N) < 0.5,
            "maybe": pd.array(RNG.choice([True, False, None], N), "boolean"),
            "word": pd.Series(RNG.choice(["a", "b"], N), dtype=object),
            "text": pd.array(RNG.choice(["a", "b", None], N), "string"),
            "compact": DAYS.sample(frac=1, random_state=2).dt.strftime("%Y%m%d").astype(int).array,
            "id": np.arange(N, dtype="int32"),
        }
    )


def test_types_come_back(fit):
    frame = typed_frame()
    run = fit(frame, "data.types.many=category")
    fake, frame = run.sample(500), frame.assign(level=frame.level.cat.remove_unused_categories())
    frame.to_parquet("input.parquet")
    assert fake.dtypes.to_dict() == frame.dtypes.to_dict()
    assert all(
        list(fake[n].cat.categories) == list(frame[n].cat.categories) for n in ("level", "stars")
    )
    for name in ("day", "money", "clock"):
        assert type(fake[name].dropna().iloc[0]) is type(frame[name].dropna().iloc[0])
    assert (fake.level == "NA").any() and fake.many.notna().all()
    assert fake.long.between(10**18, 9 * 10**18).all() and (fake.local.dt.hour == 0).all()
    pd.to_datetime(fake.compact, format="%Y%m%d")
    run.write_samples("out.parquet", 500)
    assert parquet.read_schema("out.parquet").types == parquet.read_schema("input.parquet").types
    for suffix in ("parquet", "csv", "xlsx"):
        run.write_samples(f"again.{suffix}", 60)
        scores = run.evaluate(against=f"again.{suffix}", n=60)["metrics"]
        assert scores["column_error"]["value"] < 0.002, suffix


def test_numbered_columns_and_plain_arrow_files():
    frame = pd.DataFrame(RNG.normal(size=(50, 3)))
    assert list(drawn(frame)[1].columns) == [0, 1, 2]
    table = pa.table({"day": pa.array(DAYS.dt.date), "n": pa.array(NUMBERS, pa.int16())})
    parquet.write_table(table, "t.parquet")
    assert pa.Table.from_pandas(drawn("t.parquet")[1]).schema.types == table.schema.types


def test_numbers_named_like_contacts_and_postal_codes():
    zips = RNG.integers(10_000, 99_999, 150)[NUMBERS % 150]
    _, fake = from_csv(
        minutes_on_phone=NUMBERS, zip=zips, country=RNG.choice(["NA", "DE", "ZA"], N)
    )
    assert fake.minutes_on_phone.between(0, 899).all() and set(fake.zip.astype(int)) <= set(zips)
    assert set(fake.country) == {"NA", "DE", "ZA"}


@pytest.mark.parametrize(("name", "first"), [("dob", 1931), ("hired", 1945), ("due", 2020)])
def test_two_digit_years(name, first):
    years = first + NUMBERS % 28 * (1 + (first < 2000))
    for month in ("/10/", "-Oct-"):
        data, fake = from_csv(**{name: [f"15{month}{year % 100:02}" for year in years]})
        assert (fake[name].dt.year.min(), fake[name].dt.year.max()) == (years.min(), years.max())
        assert f"read as {years.min()} to {years.max()}" in data.notes[0]


@pytest.mark.parametrize(
    ("given", "written", "options"),
    [
        ("%Y%m%d", "%Y%m%d", []),
        ("%Y-%m", "%Y-%m", []),
        ("%b %Y", "%Y-%m", []),
        ("%Y%m", "%Y%m", ["data.types.when=date"]),
        ("%H:%M", "%H:%M", []),
        ("%I:%M:%S %p", "%H:%M:%S", []),
    ],
)
def test_short_dates_and_times_of_day(fit, given, written, options):
    real = (DAYS + SECONDS).dt.strftime(given)
    pd.DataFrame({"when": real, "n": NUMBERS}).to_csv("t.csv", index=False)
    fit("t.csv", *options).write_samples("out.csv", 500)
    fake = pd.to_datetime(pd.read_csv("out.csv", dtype=str).when, format=written)
    real = pd.to_datetime(real, format=given)
    assert fake.between(real.min(), real.max()).all() and fake.nunique() > 20


def test_stamps_keep_their_grid():
    micros = DAYS + pd.to_timedelta(RNG.integers(0, 10**10, N), "us")
    _, fake = from_csv(
        hourly=(DAYS + SECONDS).dt.floor("h") + pd.Timedelta("30min"),
        midnight=DAYS[::-1].dt.tz_localize("America/New_York").array,
        micros=micros.sample(frac=1, random_state=0).array,
        open_ended=DAYS.sample(frac=1, random_state=1)
        .dt.date.where(NUMBERS > 60, "9999-12-31")
        .array,
    )
    assert (fake.hourly.dt.minute == 30).all() and (fake.hourly.dt.second == 0).all()
    assert (fake.midnight.dt.tz_convert("America/New_York").dt.hour == 0).all()
    assert (fake.micros.dt.microsecond % 1000 > 0).mean() > 0.99
    assert set(fake.open_ended.dt.year) == {2022, 2023, 2024, 9999}


def test_markers_of_missing_values_are_compared_as_numbers():
    level = np.where(NUMBERS < 99, -999.0, np.where(NUMBERS > 800, -99.9, NUMBERS / 10))
    data, fake = from_csv({"missing": ["-999", "-99.90", "-1"]}, level=level)
    assert fake.level.min() > 0 and fake.level.isna().mean() > 0.15
    assert [note for note in data.notes if "No cell" in note] == [
        "No cell matches '-1', which data.missing lists."
    ]


@pytest.mark.parametrize(
    ("encoding", "towns"),
    [
        ("cp1250", ["Plzeň", "Děčín", "Třebíč", "České Budějovice", "Žďár nad Sázavou"]),
        ("cp1251", ["Москва", "Новосибирск", "Екатеринбург", "Казань", "Нижний Новгород"]),
    ],
)
def test_other_alphabets(encoding, towns):
    pd.DataFrame({"town": towns * 9, "n": range(45)}).assign(n=NUMBERS[:45]).to_csv(
        "t.csv", index=False, encoding=encoding
    )
    data, fake = drawn("t.csv")
    assert set(fake.town) == set(towns) and "data.encoding" in data.notes[0]


def test_workbooks():
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Rows")
    sheet.append(["start", "pause", "twice"])
    for row, minutes in enumerate(NUMBERS[:40].tolist(), 2):
        sheet.append(
            [datetime.time(row % 24, 5), datetime.timedelta(minutes=minutes), f"=2*B{row}"]
        )
    book.save("t.xlsx")
    with pytest.raises(WganError, match=r"first sheet, 'Sheet'; choose one of \['Rows'\]"):
        drawn("t.xlsx")
    with pytest.raises(WganError, match=r"40 formulas of t\.xlsx, from C2 on, have no saved"):
        drawn("t.xlsx", sheet="Rows")
    sheet.delete_cols(3)
    book.save("t.xlsx")
    data, _ = drawn("t.xlsx", sheet="Rows")
    assert [column.kind for column in data.codec.columns] == ["time", "duration"]


def test_a_workbook_keeps_text_as_text(fit):
    words = ["=1+1", "00501", "#N/A!", "a\x07b"]
    run = fit(pd.DataFrame({"=head": words * 100, "n": NUMBERS, "day": DAYS}))
    run.write_samples("out.xlsx", 200)
    (head, *_), *rows = openpyxl.load_workbook("out.xlsx").active.rows
    assert (head.value, head.data_type) == ("=head", "s") and len(rows) == 200
    assert {tuple(cell.data_type for cell in row) for row in rows} == {("s", "n", "d")}
    assert {row[0].value for row in rows} == {*words[:3], "a\ufffdb"}
    with pytest.raises(WganError, match="1,048,575 rows"):
        wgan.load(run.path).write_samples("many.xlsx", 2**20)
    assert not Path("many.xlsx").exists()


def test_columns_can_be_dropped():
    _, fake = from_csv({"drop": ["bad"]}, bad=["1"] * 399 + ["x"], kept=NUMBERS)
    assert list(fake) == ["kept", "n"]
    with pytest.raises(WganError, match="Did you mean kept"):
        drawn("t.csv", drop=["kep"])
