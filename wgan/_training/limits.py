"""Refusing a batch that cannot fit in memory, before it is taken."""

import contextlib
import copy
import functools
import itertools
import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from wgan._runtime import WganError
from wgan._runtime.device import require_memory
from wgan._training.batches import Batches, Draw
from wgan._training.options import Settings
from wgan._training.state import State
from wgan.data import Spec
from wgan.objectives import require_room

_REHEARSED = 128  # Samples from which the memory of a much larger batch is judged.


def check_batch(settings: Settings, spec: Spec, device: torch.device) -> None:
    size = settings.train.batch_size
    if settings.objective.transports:
        require_room(size, device)
    # The real and the generated samples, and the gradient in the latter.
    samples = 3 * 4 * size * settings.objective.batches * math.prod(spec.shape)
    require_memory(samples, device, f"train.batch_size={size}", "Lower it.")


def batches_that_fit(state: State) -> Batches:
    """This process's share of each batch. A pass that would not fit is found on a few samples."""
    options, copies, processes = state.settings.train, state.objective.batches, state.processes
    if options.batch_size * copies < processes.size:
        raise WganError(f"train.batch_size must be at least the {processes.size} processes.")
    share = processes.share(options.batch_size * copies)
    batches = functools.partial(
        Batches, state.data, state.settings.seed, state.generator.noise_size, state.device
    )
    at_once = min(share.stop - share.start, options.chunk_size or share.stop)
    if at_once >= 16 * _REHEARSED:
        with contextlib.closing(batches(_REHEARSED, 1, slice(0, _REHEARSED))) as few:
            _check_activations(state.networks, few.draw(few.pick(0, 0)), at_once)
    return batches(options.batch_size, copies, share)


def _check_activations(networks: Mapping[str, nn.Module], draw: Draw, rows: int) -> None:
    """What autograd would keep for `rows` samples at once, judged from those in `draw`."""
    generator, *critics = copy.deepcopy(list(networks.values()))
    weights = {
        parameter.data_ptr()
        for network in (generator, *critics)
        for parameter in network.parameters()
    }
    kept: dict[int, torch.UntypedStorage] = {}

    def keep(tensor: Tensor) -> None:
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda nothing: nothing):
        fake = draw.source.through(generator)
        for critic, samples in itertools.product(critics, (draw.real, fake)):
            critic(samples, draw.source.condition.labels)
    size = sum(storage.nbytes() for address, storage in kept.items() if address not in weights)
    remedy = "Set or lower train.chunk_size, which keeps the result, or lower train.batch_size."
    require_memory(
        size * rows / draw.total, draw.real.device, f"A pass of {rows:,} samples", remedy
    )
