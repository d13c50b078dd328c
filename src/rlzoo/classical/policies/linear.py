"""Action values that are linear in fixed features."""

from typing import Any

import numpy as np

from rlzoo.classical.policies.features import FeatureKind, build_features
from rlzoo.classical.policies.policy import Arrays, ValuePolicy, mask_action_values
from rlzoo.core import Array
from rlzoo.spaces import Spaces


class LinearQ(ValuePolicy):
    """Q(x) = features(x) @ weights. The options are the arguments of `build_features`.

    Arrays: `weights` [num_features, num_actions]; and for each observation element, the `centre`
    and `radius` of its range and whether it is `bounded`. Softsign squashes an unbounded element.
    """

    transient = ("_basis", "_unbounded")

    def __init__(
        self, spaces: Spaces, arrays: Arrays, features: FeatureKind, resolution: int, tilings: int
    ) -> None:
        super().__init__(spaces, arrays, features=features, resolution=resolution, tilings=tilings)
        self._basis = build_features(features, len(arrays["centre"]), resolution, tilings)
        self.arrays.setdefault("weights", np.zeros((self._basis.size, self.action_space.count)))
        self._unbounded = None if arrays["bounded"].all() else 1.0 * ~arrays["bounded"]

    def compute_features(self, obs: Any) -> tuple[Array, Array]:
        """Return the indices and the values of the nonzero features of a raw observation."""
        return self._compute_features(self.spaces.observations.flatten_obs(obs))

    def compute_action_values(self, states: Any, masks: Array | None) -> Array:
        weights = self.arrays["weights"]
        q = [values @ weights[indices] for indices, values in map(self._compute_features, states)]
        return mask_action_values(np.reshape(q, (-1, self.action_space.count)), masks)

    def _compute_features(self, state: Array) -> tuple[Array, Array]:
        x = (state - self.arrays["centre"]) / self.arrays["radius"]
        if self._unbounded is not None:
            x /= 1 + self._unbounded * abs(x)
        return self._basis(np.minimum(np.maximum(x, -1), 1) / 2 + 0.5)
