import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import drawn

from wgan import WganError
from wgan.data._files.tables.column import Column
from wgan.data._table.rules.expression import DATE_PARTS, evaluate, position, spelled
from wgan.data._table.stated_rules import parse

N = 600


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def rules(data):
    return {rule.text(data.codec.columns) for rule in data.codec.rules}


def stamps(rng, unit="s", span=10**7):
    return pd.Series(pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, span, N), unit))


def test_an_invoice_adds_up(rng):
    rows = pd.DataFrame({"count": rng.integers(0, 9, N), "price": rng.lognormal(2, 1, N).round(2)})
    rows["net"] = (rows["count"] * rows.price).round(2)
    rows["tax"] = (0.19 * rows.net).round(2)
    rows["shipping"] = rng.choice([0, 3.5, 4.99], N)
    rows["total"] = (rows.net + rows.tax + rows.shipping).round(2)
    data, fake = drawn(rows)
    assert {"net = count * price", "tax = 0.19 * net"} <= rules(data)
    assert (fake.net - fake["count"] * fake.price).abs().max() < 0.0051
    assert (fake.tax - 0.19 * fake.net).abs().max() < 0.0051
    assert (fake.total - fake.net - fake.tax - fake.shipping).abs().max() < 0.011
    assert set(fake.shipping) == {0, 3.5, 4.99} and (fake >= 0).all(axis=None)


@pytest.mark.parametrize("order", [[0, 1, 2], [2, 0, 1], [1, 2, 0]])
@pytest.mark.parametrize("count", [40, N])
def test_sums_and_products_are_found_in_any_order_of_columns(rng, order, count):
    a, b = rng.integers(1, 30, count), rng.uniform(1, 90, count).round(2)
    for operation in (np.add, np.multiply):
        rows = pd.DataFrame({"a": a, "b": b, "c": operation(a, b).round(2)}).iloc[:, order]
        _, fake = drawn(rows)
        assert (fake.c - operation(fake.a, fake.b)).abs().max() < 0.0051
        assert fake.b.between(b.min(), b.max()).all()


def test_other_equations(rng):
    rows = pd.DataFrame({"start": stamps(rng), "celsius": rng.normal(10, 9, N).round(1)})
    rows["end"] = rows.start + pd.to_timedelta(rng.integers(60, 9000, N), "s")
    rows["minutes"] = ((rows.end - rows.start).dt.total_seconds() / 60).round().astype(int)
    rows["fahrenheit"] = (1.8 * rows.celsius + 32).round(1)
    rows[["x", "y", "z"]] = rng.multinomial(100, rng.dirichlet([1, 1, 1], N))
    _, fake = drawn(rows)
    assert ((fake.end - fake.start).dt.total_seconds() / 60 - fake.minutes).abs().max() <= 0.5
    assert (fake.fahrenheit - 1.8 * fake.celsius - 32).abs().max() < 0.1
    shares = fake[["x", "y", "z"]]
    assert (shares.sum(axis=1) == 100).all() and (shares >= 0).all(axis=None)
    assert fake.minutes.min() >= 1


def test_an_end_is_its_start_plus_a_duration_despite_gaps_and_placeholders(rng):
    start = stamps(rng, "D", 900).dt.as_unit("us")
    end = start + pd.to_timedelta(rng.integers(1, 15, N), "D")
    end[:30], end[30:60] = pd.Timestamp("9999-12-31"), pd.NaT
    start[50:90], start[90:95] = pd.NaT, pd.Timestamp("1900-01-01")
    data, fake = drawn(pd.DataFrame({"start": start, "end": end}), 5000)
    assert rules(data) == {"end >= start"}
    far, old = fake.end.dt.year > 2025, fake.start.dt.year < 2023
    assert set(fake.end[far]) == {end[0]} and set(fake.start[old]) == {start[90]}
    assert (fake.end - fake.start)[~far & ~old].dropna().dt.days.between(1, 14).all()
    shares = [far.mean(), fake.end.isna().mean(), fake.start.isna().mean()]
    assert shares == pytest.approx([0.05, 0.05, 0.067], abs=0.02)


def test_prices_stay_between_low_and_high(rng):
    level = 100 + rng.normal(size=N).cumsum()
    rows = pd.DataFrame({name: level + rng.normal(0, 0.3, N) for name in ("open", "close")})
    rows["high"] = rows.max(axis=1) + rng.exponential(0.2, N)
    rows["low"] = rows.min(axis=1) - rng.exponential(0.2, N)
    _, fake = drawn(rows)
    assert all(fake[name].between(fake.low, fake.high).all() for name in ("open", "close"))
    assert (fake.high - fake.low).median() < 1.5 * (rows.high - rows.low).median()


def test_parts_of_a_date_exist_and_agree(rng):
    when = stamps(rng, span=10**8)
    parts = ["year", "month", "day", "hour", "weekday", "quarter"]
    rows = pd.DataFrame({part: getattr(when.dt, part) for part in parts})
    _, fake = drawn(rows.assign(when=when, date=when.dt.normalize()))
    assert all((fake[part] == getattr(fake.when.dt, part)).all() for part in parts)
    assert (fake.date == fake.when.dt.normalize()).all()
    _, fake = drawn(rows[parts[:3]])
    assert pd.to_datetime(fake, errors="coerce").notna().all() and fake.day.max() == 31


def test_the_calendar_is_that_of_pandas():
    days = pd.date_range("1699-01-01", "2201-01-01", freq="23h")
    seconds = torch.tensor(days.as_unit("s").astype("int64")).double()
    for part in ("year", "quarter", "month", "day", "weekday", "hour"):
        assert (DATE_PARTS[part](seconds).numpy() == getattr(days, part)).all()


@given(st.lists(st.integers(0, 20), min_size=1, unique=True))
def test_bisection(keys):
    keys, values = torch.tensor(sorted(keys)).double(), torch.arange(-1, 22).double()
    assert position(keys, values).equal(torch.searchsorted(keys, values).clamp(max=len(keys) - 1))


def test_a_value_that_follows_from_another_is_exact(rng):
    airport, weight = rng.integers(0, 100, N), rng.normal(70, 9, N).round(2)
    rows = pd.DataFrame({"airport": [f"A{each}" for each in airport], "weight": weight})
    rows["longitude"] = rng.uniform(-120, -70, 100).round(4)[airport]
    rows["band"] = np.array(["light", "medium", "heavy"])[np.digitize(weight, [60, 80])]
    rows["origin"] = rows["again"] = [f"town {each}" for each in rng.integers(0, 200, N)]
    _, fake = drawn(rows, types=dict.fromkeys(["airport", "origin", "again"], "category"))
    assert (fake.airport.map(rows.groupby("airport").longitude.first()) == fake.longitude).all()
    assert (fake.origin == fake.again).all()
    assert (fake.band[fake.weight < 59] == "light").all()
    assert (fake.band[fake.weight.between(61, 79)] == "medium").all()


@pytest.mark.parametrize("count", [12, 20, 50, 200])
def test_chance_is_no_rule(count):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        numbers = rng.normal(np.arange(10), 1, (count, 10)).round(1)
        rows = pd.DataFrame(
            np.c_[numbers, rng.integers(0, 4, (count, 5)), rng.random((count, 5)) < 0.1]
        )
        assert not rules(drawn(pd.concat([rows] * (1 + seed)).add_prefix("c"), 10)[0])


def test_stated_rules(rng):
    rows = pd.DataFrame({"unit price": rng.uniform(1, 90, N).round(2), "n": rng.integers(1, 9, N)})
    rows["off"] = rng.choice([0, 0.1, 0.25], N)
    rows["due"] = (rows["unit price"] * rows.n * (1 - rows.off)).round(2)
    rows["tip"] = (rows.due * rng.uniform(0, 0.29, N)).round(2)
    stated = ["due == unit price * n * (1 - off)", "0 <= tip <= 0.3 * due", "due > 0"]
    data, fake = drawn(rows, rules=stated, find_rules=False)
    assert len(rules(data)) == 4
    assert (fake.due - fake["unit price"] * fake.n * (1 - fake.off)).abs().max() < 0.0051
    assert fake.tip.between(0, 0.3 * fake.due + 1e-9).all()
    assert not rules(drawn(rows, find_rules=False)[0])


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("b >= a", "broken in 1 of 30 rows, first on line 9, where b is 3 and a is 14"),
        ("bb >= a", "Did you mean b"),
        ("kind >= a", "of the type category"),
        ("a + b >= a + 1", "one column alone"),
        ("a", "compares nothing"),
        ("a >= (b", "not closed"),
        ("a >= __import__('os').getpid()", "no column"),
    ],
)
def test_a_bad_rule(rule, message):
    rows = pd.DataFrame(
        {"a": np.arange(30) * 2, "b": np.arange(30) ** 2 + 70, "kind": ["x", "y"] * 15}
    )
    rows.loc[7, "b"] = 3
    rows.to_csv("t.csv", index=False)
    with pytest.raises(WganError, match=message):
        drawn("t.csv", rules=[rule])


def test_a_rule_that_cannot_be_kept_is_refused(rng):
    rows = pd.DataFrame(
        {"cost": rng.uniform(0, 90, N).round(2), "gain": rng.uniform(1, 9, N).round(2)}
    )
    rows["price"] = (rows.cost + rows.gain).round(2)
    options = {"rules": ["gain = price - cost", "gain >= 0"], "find_rules": False}
    assert (drawn(rows, **options)[1].gain >= 0).all()
    rows["gain"] = (rows.price * rows.price - rows.cost * rows.cost).round(4)
    options["rules"][0] = "gain = price * price - cost * cost"
    with pytest.raises(WganError, match="'gain >= 0' cannot be kept"):
        drawn(rows, **options)


NAMES = ["y", "a", "a b", "a-b", "2024", "größe (cm)"]
COLUMNS = [Column(name, "continuous") for name in NAMES]
EXPRESSIONS = st.recursive(
    st.tuples(st.just("column"), st.integers(1, 5))
    | st.tuples(st.just("number"), st.integers(-999, 999).map(lambda each: each / 8)),
    lambda inner: st.tuples(st.sampled_from("+-*/"), inner, inner),
    max_leaves=12,
)


@settings(max_examples=150)
@given(EXPRESSIONS)
def test_the_parser_reads_what_is_printed_and_agrees_with_python(expression):
    text = spelled(expression, NAMES)
    (rule,) = parse(f"y = {text}", COLUMNS)
    assert rule.other == expression
    row = np.array([[0, 3.1, -7.3, 0.57, 11.9, 2.3]])
    for index, name in reversed(list(enumerate(NAMES))):
        text = text.replace(f"`{name}`", f"({row[0, index]})")
    try:
        expected = eval(text, {"a": 3.1})
    except ZeroDivisionError:
        return
    assert evaluate(rule.other, row)[0] == pytest.approx(expected)


@settings(max_examples=400)
@given(st.text() | st.lists(st.sampled_from([*NAMES, *"+-*/()<>=`'. 1e", "1e999"])).map("".join))
def test_any_text_is_a_rule_or_a_message(text):
    try:
        parsed = parse(text, COLUMNS)
    except WganError as error:
        assert "data.rules" in str(error)
    else:
        assert all(rule.broken(COLUMNS, np.ones((2, 6))).shape == (2,) for rule in parsed)
