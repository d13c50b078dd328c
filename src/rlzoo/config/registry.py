"""The names under which configs and checkpoints refer to built-in classes.

The names are part of the stored format and the import paths are not, so classes can move.
"""

from typing import Any

from rlzoo.errors import InputError
from rlzoo.imports import import_object

BUILTIN_CLASSES = {
    # Algorithms.
    "a2c": "rlzoo.algorithms.a2c.A2C",
    "ddpg": "rlzoo.algorithms.ddpg.DDPG",
    "dqn": "rlzoo.algorithms.dqn.DQN",
    "pg": "rlzoo.algorithms.pg.PolicyGradient",
    "ppo": "rlzoo.algorithms.ppo.PPO",
    "sac": "rlzoo.algorithms.sac.SAC",
    "trpo": "rlzoo.algorithms.trpo.TRPO",
    "fitted_q": "rlzoo.classical.fitted_q.FittedQ",
    "linear_q_learning": "rlzoo.classical.linear.LinearQLearning",
    "linear_sarsa": "rlzoo.classical.linear.LinearSarsa",
    "mc_control": "rlzoo.classical.monte_carlo.MonteCarloControl",
    "mc_off_policy": "rlzoo.classical.monte_carlo.OffPolicyMonteCarlo",
    "mc_prediction": "rlzoo.classical.monte_carlo.MonteCarloPrediction",
    "n_step_sarsa": "rlzoo.classical.n_step.NStepSarsa",
    "n_step_td": "rlzoo.classical.n_step.NStepTD",
    "policy_iteration": "rlzoo.classical.planning.PolicyIteration",
    "sarsa_lambda": "rlzoo.classical.td_lambda.SarsaLambda",
    "td_control": "rlzoo.classical.td.OneStepControl",
    "td_lambda": "rlzoo.classical.td_lambda.TDLambda",
    "value_iteration": "rlzoo.classical.planning.ValueIteration",
    # Agents and classical policies.
    "actor_critic": "rlzoo.networks.actor_critic.ActorCritic",
    "deterministic_actor_critic": "rlzoo.networks.continuous_actor_critic.DeterministicActorCritic",
    "squashed_gaussian_actor_critic": (
        "rlzoo.networks.continuous_actor_critic.SquashedGaussianActorCritic"
    ),
    "q_network": "rlzoo.networks.q_network.QNetwork",
    "kernel_q": "rlzoo.classical.policies.kernel.KernelQ",
    "linear_q": "rlzoo.classical.policies.linear.LinearQ",
    "prediction_table": "rlzoo.classical.policies.table.PredictionTable",
    "q_table": "rlzoo.classical.policies.table.QTable",
    # Torsos.
    "cnn": "rlzoo.networks.torsos.CNN",
    "mlp": "rlzoo.networks.torsos.MLP",
    # Loggers.
    "tensorboard": "rlzoo.loggers.tensorboard.TensorBoardLogger",
    "wandb": "rlzoo.loggers.wandb.WandbLogger",
}
_NAMES = {path: name for name, path in BUILTIN_CLASSES.items()}


def get_stored_name(target: Any) -> str:
    """Return the registry name of a built-in class or import path, else the import path."""
    path = target if isinstance(target, str) else f"{target.__module__}.{target.__qualname__}"
    return _NAMES.get(path, path)


def import_class(group: str, target: Any) -> Any:
    """Return the class for `target`, a registry name or import path under the config `group`."""
    if not isinstance(target, str):
        raise InputError(f"{group}._target_ must be an import path, such as my_module.MyClass.")
    return import_object(f"{group} class", BUILTIN_CLASSES.get(target, target))
