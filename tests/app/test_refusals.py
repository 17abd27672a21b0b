"""What is wrong is said at once, and by the name that the user gave it."""

import numpy as np
import pytest
from support import ROOT, command

import wgan
from wgan import WganError
from wgan._runs.ensembles import Ensembles
from wgan._runs.painting import Paintings


def stored(name):
    return wgan.load(ROOT / "tests/fixtures/format-6" / name)


@pytest.mark.parametrize(
    ("name", "n", "options"),
    [
        ("phases", 10**4, {"size": (65536, 65536)}),
        ("volume", 10**4, {"size": (2048, 2048, 2048)}),
        ("rhythm", 10**4, {"size": [2**31]}),
        ("forecast", 10**6, {"size": [2**20], "given": np.ones((1, 8, 2))}),
    ],
)
def test_samples_that_cannot_fit_are_refused_before_any_is_made(monkeypatch, name, n, options):
    monkeypatch.setattr(Paintings, "_tiles", None)
    monkeypatch.setattr(Ensembles, "_drawn", None)
    with pytest.raises(WganError, match="GB of memory"):
        stored(name).sample(n, **options)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (np.ones((2, 8, 8, 3)), "`given` has shape"),
        ([[1, 2], [3]], "`given`"),
        (np.array([["a"]]), "`given` takes numbers"),
        (np.full((1, 8, 8), np.inf), r"`given` has an infinite value\. Put NaN"),
    ],
)
def test_a_mistake_in_given_is_named_so(given, message):
    with pytest.raises(WganError, match=message) as refusal:
        stored("holes").sample(2, given=given)
    assert "data.gaps" not in str(refusal.value)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("sample n=10", "run is missing"),
        ("evaluate sede=1", "Did you mean seed"),
        ("export run=nowhere", "no run at nowhere"),
        ("train train.stpes=3", "Did you mean train.steps"),
        ("train data=imagse", "Did you mean images"),
        ("train data=images data.pth=x", "Did you mean data.path"),
        ("train seed=1,2", "Sweep with -m"),
        ("train -m seed=1,2 optimizer.lrr=3", "Did you mean optimizer.lr"),
    ],
)
def test_a_commands_mistake_is_named_before_torch_is_imported(line, message):
    done = command(*f"wgan.{line}".split(), variables={"PYTHONPROFILEIMPORTTIME": "1"})
    assert message in done.stderr and "wgan._config.editing" in done.stderr
    assert " torch" not in done.stderr
