"""The base class of the classical methods that learn from env steps."""

from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from rlzoo.checkpoint.stateful import Stateful
from rlzoo.classical.jit import Jit
from rlzoo.classical.loops import EnvLoop, ModelLoop, UpdateRule
from rlzoo.core import Episodes, SeedStream, Task, apply_schedule, derive_seeds, interpolate_linear
from rlzoo.errors import InputError
from rlzoo.hyperparameters import HyperparameterOwner
from rlzoo.spaces import DiscreteActions, Spaces

StepSize = Annotated[float, Meta(gt=0, le=1)]
NUM_ITERATIONS = 200  # per run; the schedules advance between iterations
MAX_ITERATION_STEPS = 20_000
BASE_STATE_KEYS = {"steps": "steps", "updates": "updates", "finished": "finished", "rng": "rng"}
# The hyperparameters that the setup of some method copies into its learner, memory or policy.
SETUP_HYPERPARAMETERS = (
    *("gamma", "initial_value", "rule", "target", "offline", "visits", "sampling", "epsilon"),
    *("n_step", "view", "trace_decay", "traces", "features", "resolution", "tilings", "bounds"),
)
ONLINE_STATE_KEYS = {"progress": "progress", "memory": "memory"}  # see `set_update_rule`


def has_finite_spaces(spaces: Spaces) -> bool:
    """Return whether both the observations and the actions can be enumerated."""
    return isinstance(spaces.actions, DiscreteActions) and bool(spaces.observations.num_states)


def has_vector_states(spaces: Spaces) -> bool:
    """Return whether the actions are discrete, and no observation is an image or a category."""
    is_numeric = not any(part.image or part.categories for part in spaces.observations.parts)
    return isinstance(spaces.actions, DiscreteActions) and is_numeric


def create_components(task: Task) -> tuple[Any, Jit, np.random.Generator]:
    """Return the env, runtime and random generator. Raise InputError for an unsupported `task`."""
    for key, value, supported_value in [
        ("env.num_envs", task.env.num_envs, 1),
        ("env.workers", task.env.workers, 1),
        ("device", task.device or "cpu", "cpu"),
    ]:
        if value != supported_value:
            raise InputError(f"A classical method steps one env on the CPU. Remove {key}={value}.")
    if task.env.has_random_model:
        remedy = "Set a map or a seed in env.kwargs, so that evaluation matches training."
        raise InputError(f"Each instance of {task.env.name} draws a different model. {remedy}")
    rng = np.random.default_rng(derive_seeds(task.seed, SeedStream.ALGORITHM))
    return task.env.make(), Jit("eager" if task.compile is False else "compiled"), rng


class ClassicalAlgorithm(Stateful, HyperparameterOwner):
    """A subclass is a dataclass of hyperparameters with a `setup` method.

    `setup` stores the results of `create_components`, builds `policy`, `learner` and `loop`, and
    calls `set_update_rule`. For a tabular method, `setup_table` does all but the last. A method
    that does not update after each step overrides `run_iteration` instead.
    """

    state_keys = BASE_STATE_KEYS | {"loop": "loop", "policy": "policy.arrays"}
    transient = ("runtime", "evaluator")
    accepts = staticmethod(has_finite_spaces)

    uses_network = native = finished = False
    steps = updates = 0
    progress = 0.0
    runtime: Jit
    rng: np.random.Generator
    loop: EnvLoop | ModelLoop
    learner: Any  # a NamedTuple of the learned arrays, `gamma`, `lr` and `epsilon`
    policy: Any  # a ValuePolicy on the same arrays
    env: Any = None
    memory: Any = None
    evaluator: Any = None  # an ExactEvaluator, for a tabular method

    def set_update_rule(self, task: Task, rule: UpdateRule, memory: Any = None) -> None:
        """Compile `loop` to call `rule(learner, memory, step)` after each env step."""
        self.memory, self.native = memory, isinstance(self.loop, ModelLoop)
        self._total_steps = task.total_steps
        fields = getattr(self, "__dataclass_fields__", {}).keys()
        self.fix_hyperparameters(*(fields & SETUP_HYPERPARAMETERS))
        self.iteration_steps = min(-(-task.total_steps // NUM_ITERATIONS), MAX_ITERATION_STEPS)
        self.loop.compile_rule(self.runtime, rule, self.learner, memory)

    def compute_schedules(self, progress: float) -> dict[str, float]:
        """Return the scheduled hyperparameters at `progress = steps / total_steps`.

        "lr" follows `lr_schedule`, if the algorithm has an `lr` that is not None. "epsilon" goes
        linearly from `epsilon_start` to `epsilon_end` until `progress` is `epsilon_fraction`, if
        the algorithm has these fields.
        """
        fields, values = vars(self), {}
        if fields.get("lr"):
            values["lr"] = float(apply_schedule(fields["lr"], fields["lr_schedule"], progress))
        if "epsilon_start" in fields:
            start, end = float(fields["epsilon_start"]), float(fields["epsilon_end"])
            values["epsilon"] = interpolate_linear(start, end, fields["epsilon_fraction"], progress)
        return values

    def run_iteration(self, progress: float) -> Episodes:
        self.progress = progress
        self.learner = self.learner._replace(**self.compute_schedules(progress))
        self.policy.arrays["epsilon"].fill(self.learner.epsilon)
        num_steps = min(self.iteration_steps, self._total_steps - self.steps)
        episodes = self.loop.run_steps(self.learner, self.memory, self.rng, num_steps)
        self.steps = self.updates = self.steps + num_steps
        return episodes

    def restart_episodes(self) -> None:
        assert isinstance(self.loop, EnvLoop)  # the state of a ModelLoop can always be restored
        self.loop.restart()
        for component in (self.memory, *(self.memory if isinstance(self.memory, tuple) else ())):
            if hasattr(component, "clear_state"):
                component.clear_state()

    def get_metrics(self) -> dict[str, float]:
        metrics = {f"schedule/{k}": x for k, x in self.compute_schedules(self.progress).items()}
        return metrics | (self.evaluator.get_metrics(self.policy) if self.evaluator else {})

    def get_eval_artifacts(self) -> dict[str, float | bytes]:
        return self.evaluator.get_eval_artifacts(self.policy) if self.evaluator else {}

    def close(self) -> None:
        if self.env is not None:
            self.env.close()
