import base64
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from faker import Faker
from faker.utils.checksums import luhn_checksum
from support import drawn

from wgan.data._files.tables.personal import recognise


@pytest.fixture(scope="module")
def orders():
    """Forty customers, who come back."""
    faker, rng = Faker("en_US"), np.random.default_rng(0)
    faker.seed_instance(0)
    makers = {
        "customer": faker.name,
        "surname": faker.last_name,
        "phone": lambda: faker.numerify("(%##) ###-####"),
        "mail": faker.free_email,
        "ship_to": faker.address,
        "card": lambda: int(faker.credit_card_number("visa16")),
        "paid_from": faker.iban,
    }
    customers = pd.DataFrame({name: [make() for _ in range(40)] for name, make in makers.items()})
    customers.loc[:9, "phone"] = None
    rows = customers.sample(400, replace=True, random_state=0).reset_index(drop=True)
    rows["billed"] = rows.customer
    return rows.assign(plan=rng.choice(["Basic", "Plus"], 400), amount=rng.random(400).round(2))


@pytest.mark.parametrize("from_file", [False, True])
def test_personal_values_are_new_and_keep_their_shape(orders, from_file):
    orders.to_csv("t.csv", index=False)
    data, fake = drawn("t.csv" if from_file else orders, 500)
    for name in orders.columns[:8]:
        assert set(fake[name].dropna().astype(str)).isdisjoint(orders[name].astype(str))
    assert fake.customer.str.fullmatch(r"\w+ \w+").all() and fake.customer.nunique() > 490
    assert (fake.billed == fake.customer).all()
    assert fake.phone.dropna().str.fullmatch(r"\(\d{3}\) \d{3}-\d{4}").all()
    assert fake.phone.isna().mean() == pytest.approx(orders.phone.isna().mean(), abs=0.06)
    assert fake.mail.str.fullmatch(r"\w+@example\.\w+").all()
    assert all(len(str(card)) == 16 and not luhn_checksum(int(card)) for card in fake.card)
    for iban in fake.paid_from:
        assert int("".join(str(int(sign, 36)) for sign in iban[4:] + iban[:4])) % 97 == 1
    assert "real values of these text columns: plan." in data.notes[-1]
    assert from_file or fake.dtypes.equals(orders.dtypes)


def test_a_run_holds_no_personal_value_outside_its_input(fit, orders):
    orders.astype({"customer": "category"}).to_parquet("t.parquet")
    run = fit("t.parquet", "log.gallery=true")
    assert run.sample(9).equals(run.sample(20)[:9])
    assert set(run.sample(9, seed=1).customer).isdisjoint(run.sample(9).customer)
    saved = b"".join(path.read_bytes() for path in Path(run.path).rglob("*") if path.is_file())
    columns = str(run._trained.kind.codec.columns)
    templates = re.findall(r"template='([^']*)'", columns)
    saved += b"".join(map(base64.b64decode, templates))
    values = orders[["customer", "phone", "mail", "card"]].dropna().astype(str).to_numpy().flat
    assert not any(value.encode() in saved for value in values)


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("Tel.", "030 1234567|040 7654321", "phone"),
        ("contact", "+44 20 7946 0958|+44 161 496 0000", "phone"),
        ("where", "10.0.3.17|192.168.1.20|2001:db8::1", "address"),
        ("from", "Bob <a@b.org>|Al <c@d.org>", "email"),
        ("number", "123-45-6789|321-54-9876", "account"),
        ("name", "Braund, Mr. Owen|Smith, Mrs. Mary", "name"),
        ("First Name", "Xiulan|Oluwaseun", "name"),
        ("where", "12 High Street|Goethestraße 5|7 Elm Rd", "address"),
        ("account_balance", "1234567|7654321", None),
        ("phone_model", "Pixel 8|Galaxy S24", None),
        ("has_phone", "0|1", None),
        ("name", "Steel Bolt|Copper Wire", None),
        ("zone", "Lenox Hill West|Alphabet City|Murray Hill|Astoria|East Harlem", None),
        ("longitude", "+13.4049540|+11.5819806", None),
    ],
)
def test_what_is_personal(name, values, kind):
    assert recognise(name, pd.Series(values.split("|"), dtype="string")) == kind
