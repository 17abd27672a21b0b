"""What is exact in the data is exact in samples, and nothing else is."""

import numpy as np
import pandas as pd
import pytest
from scipy.ndimage import gaussian_filter
from support import drawn

RNG = np.random.default_rng(0)


def smooth(*shape):
    values = gaussian_filter(RNG.normal(size=shape), (0, *[1.5] * (len(shape) - 1)), mode="wrap")
    return values / values.std()


@pytest.mark.parametrize(("kind", "shape"), [("fields", (3500, 32, 32)), ("signals", (105_000, 8))])
def test_a_first_column_of_zeros_rounds_nothing_else(fit, kind, shape):
    values = RNG.normal(0, 0.2, shape)
    values[..., 0] = 0
    samples = fit(values, f"data={kind}").sample(50)
    assert (samples[..., 0] == 0).all() and (samples[..., 1:] != 0).all()
    assert samples[..., 1:].std() == pytest.approx(0.2, rel=0.15)


@pytest.mark.parametrize("generator", ["grid", "mlp"])
def test_phases_keep_their_levels_and_shares(fit, generator):
    phases = np.array([0, 128, 255], np.uint8)[np.digitize(smooth(80, 16, 16), [-0.5, 1])]
    samples = fit(phases, "data=fields", f"generator={generator}").sample(200)
    assert set(np.unique(samples)) <= {0, 128, 255}
    for level in (0, 128, 255) if generator == "grid" else ():
        assert (samples == level).mean() == pytest.approx((phases == level).mean(), abs=0.04)


def test_a_state_channel_beside_a_smooth_one(fit):
    level = smooth(1, 4000)[0]
    frame = pd.DataFrame(
        {"level": level, "state": np.array([0, 10, 50])[np.digitize(level, [0, 1])]}
    )
    samples = fit(frame, "data.window=12").sample(300)
    assert set(np.unique(samples[..., 1])) == {0, 10, 50} and len(np.unique(samples[..., 0])) > 3000


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("signed", [False, True])
def test_exact_zeros_keep_their_share(fit, dtype, signed):
    cells = smooth(120, 16, 16)
    rain = np.where((np.abs(cells) > 1.45) if signed else cells > 1, np.sinh(3 * cells), 0).astype(
        dtype
    )
    samples = fit(rain, "data=fields").sample(300)
    assert (samples == 0).mean() == pytest.approx((rain == 0).mean(), abs=0.04)


def test_images_of_two_levels(fit):
    masks = np.where(smooth(48, 8, 8) > 0, 200, 30).astype(np.uint8)
    assert set(np.unique(fit(masks).sample(50))) <= {30, 200}


def test_quantities_are_numbers_whatever_their_names():
    names = "mobile_bytes", "cell_area", "card_transactions", "account_income"
    frame = pd.DataFrame({name: RNG.integers(1_000_000, 9_000_000, 365) for name in names})
    frame["day"] = np.arange(1, 366)
    data, fake = drawn(frame)
    assert {column.kind for column in data.codec.columns} == {"integer"}
    assert ((fake >= frame.min()) & (fake <= frame.max())).all().all()


def test_rules_survive_one_row_in_thousands():
    price, tip = RNG.gamma(3, 5, (2, 4000)).round(2)
    start, shop = RNG.integers(0, 1000, 4000), RNG.integers(0, 12, 4000)
    frame = pd.DataFrame({"price": price, "tip": tip, "total": (price + tip).round(2)})
    frame = frame.assign(
        start=start, end=start + RNG.integers(1, 200, 4000), shop=shop, zone=shop % 5
    )
    frame.loc[[5, 900], "total"], frame.loc[17, "end"], frame.loc[33, "zone"] = (999.5, 0.5), -5, 7
    _, fake = drawn(frame)
    assert np.allclose(fake.total, fake.price + fake.tip) and (fake.end >= fake.start).all()
    assert (fake.zone == fake.shop % 5).all()
