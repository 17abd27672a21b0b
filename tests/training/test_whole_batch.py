import weakref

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
