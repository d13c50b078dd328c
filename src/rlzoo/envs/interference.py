"""Detects instances of an env that change each other's results, through state that they share."""

import random
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import gymnasium as gym
import numpy as np

from rlzoo.checkpoint.stateful import get_accessors
from rlzoo.core import Array
from rlzoo.envs.global_rng import fork_global_rng
from rlzoo.envs.probe import EnvProbe
from rlzoo.envs.references import find_env_references, find_references
from rlzoo.envs.wrappers import Env, get_wrapper_stack
from rlzoo.file_access import FileAccessRecorder

# (steps, maximum episode length) of a trial. A step may be slow, or have side effects.
SHORT_TRIAL, LONG_TRIAL = (8, 2), (16, 16)
MAX_EPISODE_TRIAL_STEPS = 1000
# Noise imitates interference in one round with a probability of at most 1/4 per value.
NUM_ROUNDS = 14
MAX_COMPARED_VALUES = 512  # per observation
GENERATOR_TYPES = np.random.Generator, np.random.RandomState, random.Random


def detect_interference(first: EnvProbe, second: EnvProbe) -> bool:
    """Return whether using `second` changes what `first` returns, for the same seed and actions."""
    recorder = FileAccessRecorder()
    changed_by = _find_state_changes(first)
    is_self_contained = "own" in changed_by and "step" not in changed_by
    if _compare_trials(first, second, *(SHORT_TRIAL if is_self_contained else LONG_TRIAL)):
        return True
    # The state of an episode seems to be shared, and may first matter at the end of the episode.
    if {"step", "reset"} <= changed_by or recorder.get_read_paths() & recorder.get_written_paths():
        length = _measure_episode_length(first)
        return _compare_trials(first, second, length, length)
    return False


def _compare_trials(first: EnvProbe, second: EnvProbe, num_steps: int, max_length: int) -> bool:
    """Return whether trials of `num_steps` steps, in episodes up to `max_length`, show a change.

    Each round runs `first` once alone and once interleaved with `second`. A value is evidence if
    every interleaved run puts it far outside its range in the solo runs, so noise is none. Most
    envs need one round.
    """
    shared = _find_shared_objects(first.env, second.env)
    solo: list[Array] = []
    interleaved: list[Array] = []
    for round_index in range(NUM_ROUNDS):
        trials = [(solo, None), (interleaved, second)]
        # In the Thue-Morse order, no cycle of the env's tasks coincides with the kind of trial.
        for traces, other in reversed(trials) if round_index.bit_count() % 2 else trials:
            traces.append(_run_trial(first, other, shared, num_steps, max_length))
        solo_values, values = (np.array([x[:num_steps] for x in y]) for y in (solo, interleaved))
        low, high = solo_values.min(0), solo_values.max(0)
        is_outside = (values < low - (high - low)) | (values > high + (high - low))
        steps = is_outside.all(0).any(1).nonzero()[0]
        if not len(steps):
            return False
        num_steps = steps[-1] + 1
    return True


def _run_trial(
    probe: EnvProbe,
    other: EnvProbe | None,
    shared_objects: list[Any],
    num_steps: int,
    max_length: int,
) -> Array:
    """Return the outputs of each step, shape [num_steps, num_values], with 0 from an exception on.

    Draws from a shared random generator are not interference, so `other` leaves those unchanged.
    """
    size = int(np.prod(probe.spaces.observations.shape))
    stride = -(-size // MAX_COMPARED_VALUES) | 1  # odd, so that it skips no column of an image
    trace = np.zeros((num_steps, len(range(0, size, stride)) + 4))
    probe.start_trial(seed=0)
    if other:
        other.start_trial(seed=1000)
    with fork_global_rng(0), suppress(Exception):  # training reports the env's own errors
        for step in range(num_steps):
            _seed_spaces(shared_objects, step)
            probe.reset_if_done(max_length)
            if other:
                with fork_global_rng(step + 1), _restore_generators(shared_objects):
                    other.reset_if_done(max_length)
                    other.take_step()
            _seed_spaces(shared_objects, step)
            obs, *outputs = probe.take_step()
            trace[step] = *obs.ravel()[::stride], *outputs, 1
    return np.nan_to_num(trace, posinf=0, neginf=0)


def _find_shared_objects(first: Env, second: Env) -> list[Any]:
    second_references = {id(value): value for value in find_env_references(second)}
    return list(
        {id(x): x for x in find_env_references(first) if id(x) in second_references}.values()
    )


def _seed_spaces(shared_objects: list[Any], seed: int) -> None:
    for value in shared_objects:
        if isinstance(value, gym.Space):
            value.seed(seed)


@contextmanager
def _restore_generators(shared_objects: list[Any]) -> Iterator[None]:
    accessors: Any = [get_accessors(x) for x in shared_objects if isinstance(x, GENERATOR_TYPES)]
    states = [get_state() for get_state, _ in accessors]
    yield
    for (_, set_state), state in zip(accessors, states, strict=True):
        set_state(state)


def _find_state_changes(probe: EnvProbe) -> set[str]:
    """Return which of these hold.

    "own": a step changes the env's own attributes.
    "step": a step changes a class attribute or a global.
    "reset": a step does, and so does the next reset.
    """
    classes = [type(layer) for layer in get_wrapper_stack(probe.env)]
    roots, changes = [classes, vars(probe.env.unwrapped)], set()
    with suppress(Exception):
        probe.start_trial(seed=0)
        probe.reset_if_done(max_length=1)
        shared_data, own_data = map(_read_plain_data, roots)
        probe.take_step()
        if _read_plain_data(roots[1]) != own_data:
            changes.add("own")
        if (stepped_data := _read_plain_data(classes)) != shared_data:
            changes.add("step")
            probe.reset_if_done(max_length=1)
            if _read_plain_data(classes) != stepped_data:
                changes.add("reset")
    return changes


def _measure_episode_length(probe: EnvProbe) -> int:
    """Return the length of the first episode of a trial, up to MAX_EPISODE_TRIAL_STEPS."""
    length = 1
    with fork_global_rng(0), suppress(Exception):
        probe.start_trial(seed=0)
        probe.reset_if_done(max_length=1)
        while length < MAX_EPISODE_TRIAL_STEPS and not any(probe.take_step()[2:]):
            length += 1
    return length


def _read_plain_data(root: Any) -> list[Any]:
    """Return the numbers and the first elements of the arrays that `root` refers to."""
    return [
        np.asarray(value).flat[:MAX_COMPARED_VALUES].tobytes()
        for value in find_references([root])
        if isinstance(value, int | float | np.ndarray | np.generic)
    ]
