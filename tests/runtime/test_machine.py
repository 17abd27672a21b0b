"""A container's limits, the user's choices, and what a run leaves of the process's settings."""

import subprocess
import sys

import numba
import psutil
import pytest
import torch
from support import ENVIRONMENT, blobs, command, weights

from wgan._runtime import machine
from wgan.transport import sinkhorn


@pytest.mark.parametrize(
    ("membership", "folder", "names"),
    [
        ("0::/job/step", "job", ("memory.max", "memory.current", "inactive_file")),
        (
            "4:memory:/job",
            "memory/job",
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
        ),
    ],
)
def test_a_memory_limit_holds_also_from_a_group_above(
    tmp_path, monkeypatch, membership, folder, names
):
    (tmp_path / "own").write_text(f"1:cpu:/\n{membership}\n")
    monkeypatch.setattr(machine, "_GROUPS", tmp_path)
    monkeypatch.setattr(machine, "_MEMBERSHIPS", tmp_path / "own")
    (group := tmp_path / folder).mkdir(parents=True)
    for name, text in {
        names[0]: "9000",
        names[1]: "5000",
        "memory.stat": f"{names[2]} 700\n{names[2].replace('inactive', 'active')} 300\nshmem 50",
    }.items():
        (group / name).write_text(text + "\n")
    assert (machine.total_memory(), machine.available_memory()) == (9000, 5000)
    (group / names[0]).write_text("max\n")
    assert machine.total_memory() == psutil.virtual_memory().total


def test_a_quota_limits_the_threads_unless_the_user_has_chosen(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 4)
    for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    assert [machine.threads_for(64), machine.threads_for(64, 2), machine.threads_for(3)] == [
        4,
        2,
        3,
    ]
    monkeypatch.setenv("OMP_NUM_THREADS", "64")
    assert machine.threads_for(64, neighbours=2) == 64


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def test_a_solve_leaves_numbas_threads_as_they_were(two_threads):
    before = numba.get_num_threads()
    numba.set_num_threads(1)
    for count in (20, 500):
        sinkhorn(torch.randn(count, 2), torch.randn(count, 2), epsilon=1)
        assert (numba.get_num_threads(), torch.get_num_threads()) == (1, 2)
    numba.set_num_threads(before)


@pytest.mark.parametrize("generator", ["warp", "residual"])
def test_two_threads_give_the_same_bits_on_a_large_batch(fit, two_threads, generator):
    first, second = (
        fit(blobs(2000)[0], f"generator={generator}", "train.batch_size=1024") for _ in range(2)
    )
    assert torch.equal(weights(first.path), weights(second.path))
    assert not torch.are_deterministic_algorithms_enabled()


def test_the_package_lists_its_commands():
    done = command("wgan")
    assert done.returncode == 0 and "python -m wgan.evaluate" in done.stdout


TWO_CALLERS = """
from concurrent.futures import ThreadPoolExecutor
import torch
from wgan.transport import sinkhorn
x, y = torch.randn(2, 600, 2)
with ThreadPoolExecutor(2) as pool:
    print(len({float(value) for value in pool.map(lambda _: sinkhorn(x, y), range(30))}))
"""


def test_two_threads_may_solve_at_once_on_numbas_simplest_pool():
    variables = {"NUMBA_THREADING_LAYER": "workqueue", "OMP_NUM_THREADS": "2"}
    words = [sys.executable, "-c", TWO_CALLERS]
    assert subprocess.check_output(words, env=ENVIRONMENT | variables).split() == [b"1"]
