"""Descriptions of an env's spaces. Checkpoints store them as JSON, so field names are fixed."""

from msgspec import Struct

from rlzoo.spaces.actions import ActionPart, Actions, BoxActions, DiscreteActions, MixedActions
from rlzoo.spaces.obs_part import ObsPart
from rlzoo.spaces.observations import Observations, ObsScaling

__all__ = ["ActionPart", "Actions", "BoxActions", "DiscreteActions", "MixedActions"]
__all__ += ["ObsPart", "ObsScaling", "Observations", "Spaces"]


class Spaces(Struct, frozen=True):
    observations: Observations
    actions: Actions
