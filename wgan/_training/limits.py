"""Refusing what cannot fit in memory, before it is taken."""

import copy
import functools
import itertools
import math
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from wgan._runtime.device import CPU, require_memory
from wgan._runtime.errors import WganError, is_out_of_memory
from wgan._training.batches import Draw
from wgan._training.options import Settings
from wgan.data import Spec
from wgan.objectives._transport import require_room

N = TypeVar("N", bound=nn.Module)


def build_network(name: str, make: "functools.partial[N]", spec: Spec) -> N:
    """Each weight is counted as it is registered, which is before it is filled."""
    sizes = {k: v for k, v in make.keywords.items() if type(v) in (int, list, tuple)}
    largest = sorted(sizes, key=lambda key: -np.max([0, *np.ravel(sizes[key])]))[:2]
    remedy = f"Lower {' or '.join(f'{name}.{key}={sizes[key]}' for key in largest) or 'its size'}."
    total = 0

    def count(module: nn.Module, key: str, weight: Any) -> None:
        nonlocal total
        total += 4 * weight.nbytes if weight.requires_grad else 0  # With gradients and moments.
        require_memory(total, CPU, f"The {name}", remedy)

    try:
        with nn.modules.module.register_module_parameter_registration_hook(count):
            return make(spec)
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        raise WganError(f"The {name} does not fit in memory. {remedy}") from error


def check_batch(settings: Settings, spec: Spec, device: torch.device) -> None:
    size = settings.train.batch_size
    if settings.objective.transports:
        require_room(size, size, device)
    # The real and the generated samples, and the gradient in the latter.
    samples = 3 * 4 * size * settings.objective.batches * math.prod(spec.shape)
    require_memory(samples, device, f"train.batch_size={size}", "Lower it.")


def check_activations(networks: Mapping[str, nn.Module], draw: Draw, rows: int) -> None:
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
        fake = generator(generator.paired_noise(draw.noise, draw.real, draw.labels), draw.labels)  # type: ignore[operator]
        for critic, samples in itertools.product(critics, (draw.real, fake)):
            critic(samples, draw.labels)
    size = sum(storage.nbytes() for address, storage in kept.items() if address not in weights)
    remedy = "Set or lower train.chunk_size, which keeps the result, or lower train.batch_size."
    require_memory(
        size * rows / draw.total, draw.real.device, f"A pass of {rows:,} samples", remedy
    )
