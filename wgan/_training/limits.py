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

# The memory of a much larger batch is judged from so many samples, or numbers in them.
_REHEARSED, _REHEARSED_VALUES = 128, 2**18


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
    few = min(_REHEARSED, max(2, _REHEARSED_VALUES // math.prod(state.data.spec.shape)))
    if at_once >= 16 * few:
        with contextlib.closing(batches(few, 1, slice(0, few))) as rehearsal:
            draw = rehearsal.draw(rehearsal.pick(0, 0))
        whole, half = (_kept_bytes(state.networks, draw.part(0, n)) for n in (few, few // 2))
        each = (whole - half) / (few - few // 2) / (2 if options.precision == "bfloat16" else 1)
        remedy = "Set or lower train.chunk_size, which keeps the result, or lower train.batch_size."
        require_memory(each * at_once, state.device, f"A pass of {at_once:,} samples", remedy)
    return batches(options.batch_size, copies, share)


def _kept_bytes(networks: Mapping[str, nn.Module], draw: Draw) -> int:
    """What autograd keeps of a pass, weights included."""
    generator, *critics = copy.deepcopy(list(networks.values()))
    kept: dict[int, torch.UntypedStorage] = {}

    def keep(tensor: Tensor) -> None:
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda nothing: nothing):
        fake = draw.source.through(generator)
        for critic, samples in itertools.product(critics, (draw.real, fake)):
            critic(samples, draw.source.condition.labels)
    return sum(storage.nbytes() for storage in kept.values())
