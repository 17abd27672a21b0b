import weakref
from unittest.mock import Mock

import pytest
import torch
from support import pictures


def most_saved_maps(train):
    """The peak bytes of feature maps that autograd holds for a backward pass."""
    alive, peak = weakref.WeakSet(), 0

    class Saved:
        def __init__(self, tensor):
            self.tensor = tensor.detach()

    def pack(tensor):
        nonlocal peak
        saved = Saved(tensor)
        if tensor.ndim == 4 and not isinstance(tensor, torch.nn.Parameter):
            alive.add(saved)
            peak = max(peak, sum(each.tensor.nbytes for each in alive))
        return saved

    with torch.autograd.graph.saved_tensors_hooks(pack, lambda saved: saved.tensor):
        train()
    return peak


def test_activations_are_bounded_by_the_chunk(fit):
    def peak(batch, chunk):
        options = f"train.batch_size={batch}", f"train.chunk_size={chunk}", "train.steps=1"
        return most_saved_maps(lambda: fit(pictures(), *options))

    small = peak(16, "null")
    assert peak(256, "null") == 16 * small > 0
    assert peak(256, 16) == peak(32, 16) <= small


@pytest.mark.parametrize(("chunk", "kept"), [("null", True), (16, False)])
def test_a_run_in_chunks_keeps_no_freed_memory(fit, monkeypatch, chunk, kept):
    monkeypatch.setattr("wgan._app.launch.keep_freed_memory", keep := Mock())
    fit(pictures(), f"train.chunk_size={chunk}", "train.steps=1")
    assert keep.called == kept
