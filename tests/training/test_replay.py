"""`train.cuda_graph`, with a stand-in for the graph that has its limits.

Like CUDA's, it runs nothing while it records, refuses to read a tensor, and then repeats the same
operations on the same memory with the same numbers from the host.
"""

import contextlib
import shutil
from unittest import mock

import pytest
import torch
from support import DEFAULTS, default_case, rows, some_data, weights
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

import wgan
from wgan._runtime import products
from wgan._training import batches, options, replay
from wgan._training.state import State
from wgan.models import MlpCritic, MlpGenerator
from wgan.objectives import Marginals
from wgan.transport._solvers import entropic

GRAPH = ["train.solver_iterations=20", "train.steps=9"]  # A GPU counts its iterations unasked.
NO_EXACT_PAIRS = "objective.terms.flow.group=1"  # As on a GPU.


class Graph(TorchDispatchMode):
    replays = 0

    def __init__(self):
        super().__init__()
        self.calls, self.overwritten = [], []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func is torch.ops.aten._local_scalar_dense.default:
            raise RuntimeError("operation not permitted when stream is capturing")
        if func.namespace != "aten":
            return func(*args, **(kwargs or {}))
        names = [each.name for each in func._schema.arguments]
        given = dict(zip(names, args, strict=False)) | (kwargs or {})
        for each in func._schema.arguments:
            if each.alias_info and each.alias_info.is_write:
                self.overwritten += [(t.detach(), t.clone()) for t in tree_leaves(given[each.name])]
        call = frozen((args, kwargs or {}))
        result = func(*args, **(kwargs or {}))
        if not func.is_view and torch.Tag.inplace_view not in func.tags:
            self.calls.append((func, *call, frozen(result)))
        return result

    @torch.no_grad()
    def replay(self):
        Graph.replays += 1
        for func, args, kwargs, results in self.calls:
            news = tree_leaves(func(*args, **kwargs))
            for old, new in zip(tree_leaves(results), news, strict=True):
                if old is not None:
                    old.copy_(new)


def frozen(tree):
    return tree_map(lambda each: each.detach() if torch.is_tensor(each) else each, tree)


@contextlib.contextmanager
def recording(graph, stream):
    try:
        with graph, mock.patch("wgan._runtime.randomness.seed_torch", side_effect=RuntimeError):
            yield
    finally:
        for tensor, before in reversed(graph.overwritten):
            tensor.copy_(before)


@pytest.fixture(autouse=True)
def _stand_in(monkeypatch):
    monkeypatch.setattr(options, "has_graphs", lambda device: True)
    monkeypatch.setattr(batches, "_draws_its_own_noise", lambda device: True)
    monkeypatch.setattr(Graph, "replays", 0)
    # A GPU takes neither of a CPU's shortcuts.
    monkeypatch.setattr(entropic, "_COMPILED_FOR", ())
    monkeypatch.setattr(products, "_HAS_BOTH", False)
    for name in ("Stream", "stream", "current_stream", "default_generators"):
        monkeypatch.setattr(torch.cuda, name, mock.MagicMock())
    for name in ("get_sync_debug_mode", "set_sync_debug_mode", "max_memory_allocated"):
        monkeypatch.setattr(torch.cuda, name, mock.Mock(return_value=0))
    monkeypatch.setattr(torch.cuda, "CUDAGraph", Graph)
    monkeypatch.setattr(torch.cuda, "graph", recording)


def logged(run):
    wanted = ("loss/", "gradient_norm/", "solver/", "optimizer/")
    return [{k: v for k, v in row.items() if k.startswith(wanted)} for row in rows(run)]


@pytest.mark.parametrize("kind", DEFAULTS)
def test_a_default_replays_and_its_steps_equal_those_that_are_run(fit, monkeypatch, kind):
    data, options = default_case(kind)
    options += [NO_EXACT_PAIRS] * (kind == "points")
    replayed = fit(data, *options, *GRAPH).path
    assert Graph.replays == 6 and all("memory/rss_bytes" in row for row in rows(replayed))
    monkeypatch.setattr(replay, "_WARM_UPDATES", 100)
    run = fit(data, *options, *GRAPH).path
    assert logged(replayed) == logged(run) and torch.equal(weights(replayed), weights(run))


@pytest.mark.parametrize(
    "options",
    [
        [],
        ["objective=ot_gan", "objective.critic_every=2", "optimizer.name=adam"],
        ["objective=wgan_clip"],
    ],
)
def test_rates_and_annealing_go_on_in_a_graph(fit, options):
    options = [*options, *GRAPH, "train.steps=12", "optimizer.warmup=8"]
    replayed, plain = (
        logged(fit(None, *options, f"train.cuda_graph={each}").path) for each in (True, False)
    )
    assert Graph.replays >= 6
    assert replayed == [pytest.approx(row, rel=0.01, abs=1e-4) for row in plain]


def test_a_replayed_run_resumes_bit_for_bit_and_without_a_graph(fit):
    run = fit(some_data("points")[0], *GRAPH, NO_EXACT_PAIRS, "checkpoint.every=4").path
    shutil.copytree(run, "copy", ignore=shutil.ignore_patterns("step-00000000[89].pt"))
    wgan.fit(some_data("points")[0], ["run=copy", "resume=true"])
    assert torch.equal(weights("copy"), weights(run))
    wgan.fit(
        some_data("points")[0],
        ["run=copy", "resume=true", "train.cuda_graph=false", "train.steps=10"],
    )
    assert len(rows("copy")) == 10


@pytest.mark.parametrize(
    "option", ["train.chunk_size=4", "optimizer.name=soap", "train.solver_iterations=null"]
)
def test_what_a_graph_cannot_do_is_refused_only_if_one_was_asked_for(fit, option):
    with pytest.raises(wgan.WganError, match=option.removesuffix("=4")):
        fit(None, *GRAPH, option, "train.cuda_graph=true")
    assert fit(None, *GRAPH, option).step == 9 and not Graph.replays


@pytest.mark.parametrize(
    ("key", "base", "others"),
    [
        ("generator", MlpGenerator, ["generator=mlp"]),
        ("critic", MlpCritic, []),
        ("objective.terms.mine", Marginals, []),
    ],
)
def test_a_users_class_is_replayed_only_if_asked(fit, own, key, base, others):
    options = *GRAPH, *others, f"{key}._target_={own(type('Mine', (base,), {}))}"
    assert fit(None, *options).step == 9 and not Graph.replays
    assert fit(None, *options, "train.cuda_graph=true").step == 9 and Graph.replays == 6


@pytest.mark.parametrize("fails", ["before the gradients", "after the gradients"])
def test_a_failed_recording_is_reported_and_changes_nothing(fit, monkeypatch, capsys, fails):
    def descend(state, names, descend=State.descend):
        float(state.parameters["generator"][0].detach().sum())
        return descend(state, names)

    if fails == "after the gradients":
        monkeypatch.setattr(State, "descend", descend)
    options = [*GRAPH, *["objective=emd"] * (fails == "before the gradients")]
    run = fit(None, *options).path
    assert capsys.readouterr().err.count("goes on without") == 1 and not Graph.replays
    torch.cuda.default_generators[0].graphsafe_set_state.assert_called_once()
    monkeypatch.setattr(replay, "_WARM_UPDATES", 100)
    assert torch.equal(weights(run), weights(fit(None, *options).path))
