"""All knowledge of earlier formats. Stored data is converted in memory, before it is validated or
hashed, and files are never rewritten by reading them.

Format 1 named built-in classes by import path, and keyed state by private attribute path.
"""

import functools
import re
from collections.abc import Iterator, Mapping
from typing import Any

from rlzoo.checkpoint.attributes import get_attributes
from rlzoo.checkpoint.file import CheckpointSection
from rlzoo.checkpoint.serialization import is_array, serialize_state
from rlzoo.core import flatten_config

_CLASSICAL = "rlzoo.algorithms.classical"
FORMAT_1_CLASSES = {
    "rlzoo.algorithms.a2c.A2C": "a2c",
    "rlzoo.algorithms.ddpg.DDPG": "ddpg",
    "rlzoo.algorithms.dqn.DQN": "dqn",
    "rlzoo.algorithms.pg.PolicyGradient": "pg",
    "rlzoo.algorithms.ppo.PPO": "ppo",
    "rlzoo.algorithms.sac.SAC": "sac",
    "rlzoo.algorithms.trpo.TRPO": "trpo",
    f"{_CLASSICAL}.fitted_q.FittedQ": "fitted_q",
    f"{_CLASSICAL}.linear.LinearQLearning": "linear_q_learning",
    f"{_CLASSICAL}.linear.LinearSarsa": "linear_sarsa",
    f"{_CLASSICAL}.monte_carlo.MonteCarloControl": "mc_control",
    f"{_CLASSICAL}.monte_carlo.MonteCarloPrediction": "mc_prediction",
    f"{_CLASSICAL}.monte_carlo.OffPolicyMonteCarlo": "mc_off_policy",
    f"{_CLASSICAL}.n_step.NStepSarsa": "n_step_sarsa",
    f"{_CLASSICAL}.n_step.NStepTD": "n_step_td",
    f"{_CLASSICAL}.planning.PolicyIteration": "policy_iteration",
    f"{_CLASSICAL}.planning.ValueIteration": "value_iteration",
    f"{_CLASSICAL}.td.OneStepControl": "td_control",
    f"{_CLASSICAL}.td_lambda.SarsaLambda": "sarsa_lambda",
    f"{_CLASSICAL}.td_lambda.TDLambda": "td_lambda",
    "rlzoo.estimators.kernel.KernelQ": "kernel_q",
    "rlzoo.estimators.linear.LinearQ": "linear_q",
    "rlzoo.estimators.table.PredictedTable": "prediction_table",
    "rlzoo.estimators.table.QTable": "q_table",
    "rlzoo.loggers.tensorboard.TensorBoardLogger": "tensorboard",
    "rlzoo.loggers.wandb.WandbLogger": "wandb",
    "rlzoo.networks.actor_critic.ActorCritic": "actor_critic",
    "rlzoo.networks.actor_q.DeterministicActorQ": "deterministic_actor_critic",
    "rlzoo.networks.actor_q.StochasticActorQ": "squashed_gaussian_actor_critic",
    "rlzoo.networks.q_network.QNetwork": "q_network",
    "rlzoo.networks.torsos.CNN": "cnn",
    "rlzoo.networks.torsos.MLP": "mlp",
}
# What a format-1 class did when its config lacked the key.
FORMAT_1_DEFAULTS = {"cnn": {"pad_edges": False}, "trpo": {"kl_schedule": "constant"}}
# The config keys that format 1 lacked, with the values that its runs get.
FORMAT_1_ADDED_KEYS = {"env.index_kwarg": None, "env.resume": "auto", "env.episodic_life": False}
FORMAT_1_ADDED_KEYS["env.rescale_obs"] = True  # a stored policy keeps its own scaling, here none
# With these, the trading env accepts the jumps and missing closes that format 1 did not check.
FORMAT_1_TRADING_KWARGS = {"jumps": "keep", "bad_prices": "drop"}

# Substitutions, applied in order, from a format-1 key to its literal key.
FORMAT_1_KEYS = {
    r"^#settings$": "settings",
    r"^ledger\.unsettled_from$": "trainer/pending_iteration_start",
    r"^ledger\.row_(step|seconds)$": r"trainer/last_log_\1",
    r"^ledger\.row_episodes$": "trainer/window_episodes",
    r"^ledger\.row_(return|length)$": r"trainer/window_\1_sum",
    r"^ledger\.": "trainer/",
    r"^globals/(\w+)_words$": r"global_rng/\1_key",
    r"^globals/": "global_rng/",
    r"^algorithm\.": "algorithm/",
    # Deep methods.
    r"^algorithm/(agent|target)\.": r"algorithm/\1/",
    r"^algorithm/figures/": "algorithm/metrics/",
    r"^algorithm/runtime/(cpu|cuda)$": r"algorithm/runtime/\1_rng",
    r"^algorithm/optimizer\.": "algorithm/optimizers.0.",
    r"^algorithm/critic_optimizer\.": "algorithm/optimizers.1.",
    r"^algorithm/optimizers\.(\d+)\.": r"algorithm/optimizers/\1/",
    r"/_count$": "/step",
    r"/_sum$": "/gradient_sum",
    r"/_square_sum$": "/squared_gradient_sum",
    r"^algorithm/clip$": "algorithm/scalars/clip_range",
    r"^algorithm/(entropy|value)_weight$": r"algorithm/scalars/\1_coef",
    r"^algorithm/radius$": "algorithm/scalars/max_kl",
    r"^algorithm/damping$": "algorithm/scalars/cg_damping",
    r"^algorithm/target_share$": "algorithm/scalars/tau",
    r"^algorithm/wanted_entropy$": "algorithm/scalars/target_entropy",
    r"^algorithm/estimator\.discount$": "algorithm/scalars/gamma",
    r"^algorithm/estimator\.trace_decay$": "algorithm/scalars/gamma_lambda",
    r"^algorithm/estimator\.return_size$": "algorithm/scalars/return_size",
    r"^algorithm/estimator\.scaler\.": "algorithm/reward_normalizer/",
    r"^algorithm/mean_square$": "algorithm/return_mean_square",
    r"^algorithm/collector\.transitions$": "algorithm/collector/steps",
    r"^algorithm/collector\._noise\._state$": "algorithm/collector/noise/state",
    r"^algorithm/collector\._tally\._earned$": "algorithm/collector/episodes/returns",
    r"^algorithm/collector\._tally\._began$": "algorithm/collector/episodes/start_steps",
    r"^algorithm/collector\._tally\._now$": "algorithm/collector/episodes/step",
    r"^algorithm/collector\.envs\._elapsed$": "algorithm/collector/envs/elapsed_steps",
    r"^algorithm/collector\.envs[./]_?": "algorithm/collector/envs/",
    r"^algorithm/(collector/envs|loop)/reseeds$": r"algorithm/\1/seed_indices",
    r"^algorithm/(collector/envs|loop)/seen$": r"algorithm/\1/checksums",
    r"^algorithm/replay/((next_)?obs|action|reward|terminated|truncated)$": (
        r"algorithm/replay/fields/\1"
    ),
    r"^algorithm/replay/newest$": "algorithm/replay/fields/is_newest",
    r"^algorithm/replay/filled$": "algorithm/replay/num_written",
    r"^algorithm/replay/highest$": "algorithm/replay/max_priority",
    r"^algorithm/replay/frames_": "algorithm/replay/frames/chunks/",
    r"^algorithm/replay/current$": "algorithm/replay/frames/stack_ids",
    r"^algorithm/replay/starting$": "algorithm/replay/frames/is_episode_start",
    r"^algorithm/replay/oldest_needed$": "algorithm/replay/frames/oldest_ids",
    # Classical methods.
    r"^algorithm/policy\.arrays\.": "algorithm/policy/",
    r"^algorithm/learner\.written$": "algorithm/pending_values",
    r"^algorithm/loop[./]place$": "algorithm/loop/position",
    r"^algorithm/loop\.earned$": "algorithm/loop/episode_return",
    r"^algorithm/memory\.(history|traces)\.": r"algorithm/memory/\1/",
    r"^algorithm/memory\.": "algorithm/memory/",
    r"^(algorithm/memory/(history/)?)guessed$": r"\1bootstrap_totals",
    r"^algorithm/memory/traces/size$": "algorithm/memory/traces/values",
    r"^algorithm/memory/traces/listed$": "algorithm/memory/traces/is_active",
    r"^algorithm/memory/traces/live$": "algorithm/memory/traces/active_indices",
    r"^algorithm/memory/traces/used$": "algorithm/memory/traces/num_active",
    r"^algorithm/memory/in_episode$": "algorithm/memory/episode_visits",
    r"^algorithm/memory/learned_from$": "algorithm/memory/update_counts",
    r"^algorithm/memory/totals$": "algorithm/memory/weight_sums",
    r"^algorithm/memory/behaviour$": "algorithm/memory/behavior_probabilities",
    r"^algorithm/memory/old_q$": "algorithm/memory/previous_q",
    r"^algorithm/chosen$": "algorithm/actions",
    r"^algorithm/kept\.next_allowed$": "algorithm/samples/next_action_mask",
    r"^algorithm/kept\.": "algorithm/samples/",
    r"^algorithm/count$": "algorithm/num_samples",
    r"^algorithm/change$": "algorithm/target_change",
}
# Components that wrote their own keys, which need not exist in the state directly after setup.
FORMAT_1_CUSTOM_KEYS = re.compile(r"algorithm(\.(replay|figures|runtime|collector\.envs|loop))?/")
# Arrays that are constants or scratch memory.
FORMAT_1_CONSTANTS = re.compile(
    r"algorithm\.("
    r"(.*\.)?(_decays|_total_limits|_max_norm|decode\.\w+|real|mask_columns)"
    r"|.*encoder\.(columns|codes|discrete)|collector\.envs\.(_dynamics\..*|_low|_span)"
    r"|learner\.(q|target)|policy\._squashed)"
)
# A temporary, and parity results, which do not apply to the graphs of another release.
FORMAT_1_TEMPORARIES = re.compile(r"algorithm\.(.*encoder\.given_mask|runtime/(plan|mode|checked))")
FORMAT_1_TRPO_SCRATCH = re.compile(r"algorithm\.(old\..*|gradient|full_step|search\.\w+)")


def migrate_config(config: dict[str, Any], version: int) -> dict[str, Any]:
    """Convert the content of a config.yaml in place, and return it."""
    if version == 1:
        for section in (config["algo"], config.get("network", {}), *config["logger"].values()):
            if "_target_" in section:
                section["_target_"] = name = _rename_class(section["_target_"])
                section |= FORMAT_1_DEFAULTS.get(name, {}) | section
        for key, value in FORMAT_1_ADDED_KEYS.items():
            group, _, name = key.rpartition(".")
            (config[group] if group else config).setdefault(name, value)
        if kwargs := get_format_1_env_kwargs(config["env"]):
            config["env"]["kwargs"] |= kwargs
    return config


def get_format_1_env_kwargs(env: Mapping[str, Any]) -> dict[str, Any]:
    """Return the kwargs that the config section `env` lacks to behave as it did in format 1."""
    if not re.search(r"rlzoo(/Trading|\.trading\.)", str(env.get("id"))):
        return {}
    kwargs = env.get("kwargs") or {}
    added: dict[str, Any] = {} if kwargs.get("data") is None else dict(FORMAT_1_TRADING_KWARGS)
    if env.get("max_episode_steps"):  # it truncated the episodes that the stored scores are from
        added["validation_length"] = env["max_episode_steps"]
    return {name: value for name, value in added.items() if name not in kwargs}


def remove_data_check_keys(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return a config with dotted keys, without those whose only effect is in its `data_hash`."""
    keys = [f"env.kwargs.{name}" for name in FORMAT_1_TRADING_KWARGS if "data_hash" in config]
    return {key: value for key, value in config.items() if key not in keys}


def migrate_flat_config(config: Mapping[str, Any]) -> dict[str, Any]:
    """Convert a config with dotted keys, as a tuning study stores it. It is idempotent."""
    renamed = {k: _rename_class(x) if k.endswith("._target_") else x for k, x in config.items()}
    return FORMAT_1_ADDED_KEYS | remove_data_check_keys(renamed)


def to_format_1_config(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return `config` with dotted keys as format 1 had it, to find files named by its hash."""
    paths = {name: path for path, name in FORMAT_1_CLASSES.items()}
    values = (item for item in flatten_config(config) if item not in FORMAT_1_ADDED_KEYS.items())
    return {key: paths.get(str(x), x) if key.endswith("._target_") else x for key, x in values}


def migrate_policy_spec(spec: dict[str, Any], version: int) -> dict[str, Any]:
    """Convert the `spec` entry of a policy section in place, and return it."""
    if version == 1:
        for section in filter(None, (spec, spec.get("torso"))):
            section["target"] = name = _rename_class(section["target"])
            section["options"] = FORMAT_1_DEFAULTS.get(name, {}) | section["options"]
        if "share_images" in spec["options"]:
            spec["options"]["share_image_torso"] = spec["options"].pop("share_images")
    return spec


def migrate_state(
    stored: CheckpointSection, initial_state: Mapping[str, Any], algorithm: Any
) -> Mapping[str, Any]:
    """Return a state section in the current format.

    Args:
        stored: The section as it is on disk.
        initial_state: The unserialized state of the run directly after setup.
        algorithm: The algorithm that `initial_state` belongs to.
    """
    if stored.version > 1:
        return stored
    array_keys, values = {}, {}
    for old_key in stored:
        key = _rename_key(old_key, stored, initial_state, algorithm)
        if key is None:
            continue
        if old_key in stored.array_keys:
            array_keys[key] = old_key
        else:
            is_attribute = key.startswith("attributes/") and "/" not in old_key
            values[key] = [stored[old_key]] if is_attribute else stored[old_key]
    values["settings"] = {
        "dict": [
            [key, repr(_rename_class(text[1:-1])) if key.endswith("._target_") else text]
            for key, text in stored["#settings"].items()
        ]
    }
    custom_paths = tuple(f"{key.partition('/')[0]}." for key in stored if "/" in key)
    for key in initial_state.keys() - array_keys - values.keys():
        if _was_omitted(key, initial_state[key], custom_paths):
            values |= serialize_state({key: initial_state[key]})
    return _RenamedSection(stored, array_keys, values)


def is_obsolete_key(key: str, stored: CheckpointSection) -> bool:
    """Return whether `key` of a format-1 state section holds nothing that a resume needs."""
    is_trpo = {"algorithm.full_step", "algorithm.search.solution"} <= stored.array_keys.keys()
    return bool(
        FORMAT_1_TEMPORARIES.fullmatch(key)
        or (key in stored.array_keys and FORMAT_1_CONSTANTS.fullmatch(key))
        or (is_trpo and FORMAT_1_TRPO_SCRATCH.fullmatch(key))
    )


def _was_omitted(key: str, initial_value: Any, custom_paths: tuple[str, ...]) -> bool:
    """Return whether a format-1 checkpoint that lacks `key` implies its initial value."""
    if key.startswith(("algorithm/agent/", "algorithm/target/")):
        # A module with a `load_state` restores its own parameters.
        return key.replace("/", ".").startswith(custom_paths)
    if key.startswith("attributes/"):  # an algorithm with a `save_state` had no attribute capture
        return "algorithm." in custom_paths
    is_optional = key.startswith(("algorithm/scalars/", "algorithm/runtime/cuda_rng"))
    return is_optional or not is_array(initial_value)


def _rename_class(name: Any) -> Any:
    return FORMAT_1_CLASSES.get(name, name) if isinstance(name, str) else name


def _rename_key(
    old_key: str, stored: CheckpointSection, initial_state: Mapping[str, Any], algorithm: Any
) -> str | None:
    """Return the current key for a format-1 key, or None if the entry is not state."""
    key = old_key
    for pattern, replacement in FORMAT_1_KEYS.items():
        key = re.sub(pattern, replacement, key)
    if key in initial_state or old_key.startswith("#"):
        return key
    path = old_key.removeprefix("algorithm.")
    if f"attributes/{path}" in initial_state:
        return f"attributes/{path}"
    if is_obsolete_key(old_key, stored):
        return None
    if FORMAT_1_CUSTOM_KEYS.match(old_key):
        return key
    if old_key in stored.array_keys and (array := _find_attribute(algorithm, path)) is not None:
        # An array was stored under the first path that reached it, such as its optimizer's.
        return next((k for k, x in initial_state.items() if x is array), f"attributes/{path}")
    return f"attributes/{path}"


def _find_attribute(algorithm: Any, path: str) -> Any:
    if match := re.fullmatch(r"optimizers\.(\d+)\.weights\.(\d+)", path):
        return algorithm.optimizers[int(match[1])].parameters[int(match[2])]
    return functools.reduce(lambda x, name: get_attributes(x).get(name), path.split("."), algorithm)


class _RenamedSection(Mapping[str, Any]):
    """`values`, and arrays of `stored` under new keys, which are still read only on access."""

    def __init__(
        self, stored: CheckpointSection, array_keys: dict[str, str], values: dict[str, Any]
    ) -> None:
        self._stored, self._array_keys, self._values = stored, array_keys, values

    def __getitem__(self, key: str) -> Any:
        return self._stored[self._array_keys[key]] if key in self._array_keys else self._values[key]

    def __iter__(self) -> Iterator[str]:
        return iter([*self._values, *self._array_keys])

    def __len__(self) -> int:
        return len(self._values) + len(self._array_keys)
