"""Compares rlzoo's TRPO update with sb3-contrib's, on identical parameters and rollouts.

python -m scripts.results.compare_trpo [ENV]
"""

import math
import site
import sys

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector

from rlzoo.algorithms.trpo import TRPO
from rlzoo.core import Batch
from rlzoo.experiment.process_settings import set_up_algorithm
from scripts.jobs import compose_job
from scripts.peer_venv import get_peer_site_packages, install_peers
from scripts.tables import print_header, print_row

NUM_UPDATES = 10
ROLLOUT_STEPS = 2048
CG_STEPS = 200  # enough to converge, because the peer starts conjugate gradient at a random point
OVERRIDES = {
    "algo": "trpo",
    "preset": "none",
    "device": "cpu",
    "env.num_envs": 1,
    "algo.rollout_steps": ROLLOUT_STEPS,
    "algo.cg_steps": CG_STEPS,
    "algo.normalize_obs": False,  # the peer normalizes in a wrapper, outside the update
    "algo.normalize_reward": False,
}


def get_peer_parameters(model) -> tuple[list[Tensor], list[Tensor]]:
    """Return the parameters of the actor and of the critic, in rlzoo's order."""
    policy, torsos = model.policy, model.policy.mlp_extractor
    log_std = [policy.log_std] if hasattr(policy, "log_std") else []
    return (
        [*torsos.policy_net.parameters(), *policy.action_net.parameters(), *log_std],
        [*torsos.value_net.parameters(), *policy.value_net.parameters()],
    )


@torch.no_grad()
def fill_peer_buffer(model, rollout: Batch[Tensor]) -> None:
    """Store `rollout`, shape [T, 1, ...], as the peer's collector would, and run the peer's GAE."""
    batch = rollout.map(lambda field: field[:, 0])
    value, log_prob, _ = model.policy.evaluate_actions(batch.obs, batch.action)
    next_value = model.policy.predict_values(batch.next_obs)[:, 0]
    reward = batch.reward + model.gamma * next_value * (batch.truncated & ~batch.terminated)
    done = (batch.terminated | batch.truncated).numpy()
    (buffer := model.rollout_buffer).reset()
    for t, is_episode_start in enumerate([False, *done[:-1]]):
        transition = (field[t].numpy() for field in (batch.obs, batch.action, reward))
        buffer.add(*transition, is_episode_start, value[t], log_prob[t])
    buffer.compute_returns_and_advantage(next_value[-1:], done[-1:])


def format_relative_error(actual: Tensor, expected: Tensor) -> str:
    return f"{np.linalg.norm(actual - expected) / np.linalg.norm(expected):.1e}"


def compare_updates(algorithm: TRPO, model) -> None:
    """Print a row per update. Before each, copy the parameters of `algorithm` to `model`."""
    # The peer averages the KL over the action dimensions, whereas the paper sums it.
    action_size = math.prod(model.action_space.shape)
    model.target_kl = algorithm.max_kl / action_size
    model.cg_damping = algorithm.cg_damping / action_size
    actor, critic = algorithm.agent.get_actor_parameters(), algorithm.agent.get_critic_parameters()
    peer_actor, peer_critic = get_peer_parameters(model)
    print_header("update", "advantage error", "policy step error", "KL", "peer KL")
    for update in range(1, NUM_UPDATES + 1):
        for destination, source in zip(peer_actor + peer_critic, actor + critic, strict=True):
            destination.data = source.detach().clone()
        initial_actor = parameters_to_vector(peer_actor).detach()
        rollout = algorithm.collector.collect_rollout()
        fill_peer_buffer(model, rollout)
        advantage = torch.tensor(model.rollout_buffer.advantages[:, 0])
        advantage = (advantage - advantage.mean()) / advantage.std(correction=0)
        algorithm.train(rollout, progress=0.0)
        model.train()
        steps = (parameters_to_vector(x).detach() - initial_actor for x in (actor, peer_actor))
        print_row(
            update,
            format_relative_error(algorithm.rollout_buffer.data.advantage[:, 0], advantage),
            format_relative_error(*steps),
            f"{algorithm.get_metrics()['policy/kl']:.5f}",
            f"{action_size * model.logger.name_to_value['train/kl_divergence_loss']:.5f}",
        )


def main(env: str = "Hopper-v5") -> None:
    install_peers()
    site.addsitedir(str(get_peer_site_packages()))  # both libraries must be in one process
    import sb3_contrib

    options = {"n_steps": ROLLOUT_STEPS, "cg_max_steps": CG_STEPS, "device": "cpu"}
    model = sb3_contrib.TRPO("MlpPolicy", env, **options)
    model._setup_learn(NUM_UPDATES * ROLLOUT_STEPS)
    job = compose_job(OVERRIDES | {"env": env})
    with set_up_algorithm(job.build_algorithm, job.task) as algorithm:
        compare_updates(algorithm, model)


if __name__ == "__main__":
    main(*sys.argv[1:])
