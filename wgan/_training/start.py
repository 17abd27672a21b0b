"""Where a new run's weights come from: the data, or another run."""

from typing import NamedTuple

from torch import Tensor, nn

from wgan._runs.checkpoint import Checkpoint, Weights
from wgan._runtime.errors import WganError
from wgan.models import Critic, Generator
from wgan.models._gaussians import FromGaussians


class Donor(NamedTuple):
    """The run that `init=` names."""

    name: str
    saved: Checkpoint
    same_data: bool


def start(
    generator: Generator,
    critic: Critic | None,
    samples: Tensor,
    labels: Tensor | None,
    donor: Donor | None,
) -> None:
    inherits_critic = False
    if donor is not None:
        _inherit("generator", generator, donor.saved.average, donor)
        if critic is not None and (inherits_critic := "critic" in donor.saved.networks):
            _inherit("critic", critic, donor.saved.networks["critic"], donor)
    # Gaussians and spectra are fitted and never trained, so they must be those of the new data.
    if donor is None or (not donor.same_data and isinstance(generator, FromGaussians)):
        generator.initialise(samples, labels)
    if critic is not None and not (inherits_critic and donor and donor.same_data):
        critic._calibrate(samples)


def _inherit(name: str, network: nn.Module, weights: Weights, donor: Donor) -> None:
    own = network.state_dict()
    shared = [key for key in own if key in weights]
    for key in (*shared, *sorted(own.keys() ^ weights.keys())):
        here, there = (
            tuple(each[key].shape) if key in each else "absent" for each in (own, weights)
        )
        if here != there:
            raise WganError(
                f"init={donor.name} does not fit: the {name}'s {key} is {there} there, and {here} "
                f"here. Use the {name} and the options in its config.yaml, and data of the same "
                f"shape, {donor.saved.spec.shape}, with as many classes."
            )
    network.load_state_dict(weights)
