"""The benchmark workloads, in rlzoo's config keys. The modules in peers/ translate the keys."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gymnasium.envs.toy_text.frozen_lake import generate_random_map


def remove_mlp_keys(config: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in config.items() if not key.startswith("network.")}


# Mostly Stable-Baselines3's defaults, which normalize nothing.
MLP_DEFAULTS = {
    "algo.lr": 3e-4,
    "algo.lr_schedule": "constant",
    "algo.gamma": 0.99,
    "algo.normalize_obs": False,
    "network.hidden": [64, 64],
    "network.activation": "tanh",
}
ACTOR_CRITIC = MLP_DEFAULTS | {"algo.gae_lambda": 0.95, "algo.normalize_reward": False}
ACTOR_CRITIC["log.every"] = 0  # the peers log nothing, and writing a row evicts the CPU caches
ACTOR_CRITIC_LOSS = {"algo.entropy_coef": 0.0, "algo.value_coef": 0.5, "algo.max_grad_norm": 0.5}
PPO = ACTOR_CRITIC | ACTOR_CRITIC_LOSS | {"algo": "ppo", "algo.clip_range": 0.2}
A2C = ACTOR_CRITIC | ACTOR_CRITIC_LOSS | {"algo": "a2c"}
PPO_CARTPOLE = PPO | {
    "env": "CartPole-v1",
    "env.num_envs": 8,
    "algo.rollout_steps": 128,
    "algo.epochs": 4,
    "algo.batch_size": 256,
    "total_steps": 102_400,
}
PPO_HALFCHEETAH = PPO | {
    "env": "HalfCheetah-v5",
    "env.num_envs": 1,
    "algo.rollout_steps": 2048,
    "algo.epochs": 10,
    "algo.batch_size": 64,
    "total_steps": 8192,
}
DQN_CARTPOLE = {
    "algo": "dqn",
    "env": "CartPole-v1",
    "env.num_envs": 1,
    "algo.lr": 5e-4,
    "algo.lr_schedule": "constant",
    "algo.gamma": 0.99,
    "algo.batch_size": 64,
    "algo.buffer_size": 20_000,
    "algo.learning_starts": 100,
    "algo.train_every": 4,
    "algo.gradient_steps": 1,
    "algo.target_update_every": 500,
    "network.hidden": [64, 64],
    "network.activation": "relu",
    "total_steps": 10_000,
}
PER_DQN_CARTPOLE = DQN_CARTPOLE | {
    "algo": "per_dqn",
    "algo.priority_alpha": 0.6,
    "algo.priority_beta": 0.4,
    "algo.buffer_size": 1_000_000,
    "algo.learning_starts": 1_000_000,  # timing starts when the replay buffer is full
    "total_steps": 1_010_000,
    "log.every": 10_000,
}
A2C_CARTPOLE = A2C | {
    "env": "CartPole-v1",
    "env.num_envs": 8,
    "algo.rollout_steps": 5,
    "algo.gae_lambda": 1.0,
    "total_steps": 40_000,
}
TRPO_CARTPOLE = ACTOR_CRITIC | {
    "algo": "trpo",
    "env": "CartPole-v1",
    "env.num_envs": 8,
    "algo.rollout_steps": 256,
    "algo.max_kl": 0.01,
    "algo.cg_steps": 15,
    "algo.epochs": 10,
    "algo.batch_size": 128,
    "total_steps": 40_960,
}
PG_CARTPOLE = MLP_DEFAULTS | {
    "algo": "pg",
    "env": "CartPole-v1",
    "env.num_envs": 16,
    "algo.rollout_steps": 1,  # one episode per env and update
    "algo.baseline": "mean",
    "algo.lr": 3e-3,
    "total_steps": 100_000,
}
PENDULUM = MLP_DEFAULTS | {
    "env": "Pendulum-v1",
    "env.num_envs": 1,
    "algo.batch_size": 256,
    "algo.buffer_size": 20_000,
    "algo.learning_starts": 100,
    "algo.train_every": 1,
    "algo.gradient_steps": 1,
    "network.hidden": [256, 256],
    "network.activation": "relu",
    "total_steps": 700,
    "log.every": 100,
}
PONG = {"env": "ALE/Pong-v5", "network": "cnn", "eval.episodes": 1}
PPO_PONG = remove_mlp_keys(PPO_CARTPOLE) | PONG | {"algo.clip_range": 0.1, "total_steps": 2048}
DQN_PONG = (
    remove_mlp_keys(DQN_CARTPOLE)
    | PONG
    | {"algo.lr": 1e-4, "algo.batch_size": 32, "total_steps": 700, "log.every": 100}
)
PPO_4096_CARTPOLES = PPO_CARTPOLE | {
    "env.num_envs": 4096,
    "algo.rollout_steps": 32,
    "algo.batch_size": 32_768,
    "total_steps": 4096 * 32 * 100,
}

Q_LEARNING_TAXI = {
    "algo": "q_learning",
    "env": "Taxi-v4",
    "env.masks": False,
    "algo.gamma": 0.99,
    "algo.lr": 0.5,
    "algo.initial_value": 0.0,
    "algo.epsilon_start": 1.0,
    "algo.epsilon_end": 0.1,
    "algo.epsilon_fraction": 0.9,
    "total_steps": 400_000,
}
VALUE_ITERATION_LAKE = {
    "algo": "value_iteration",
    "env": "FrozenLake-v1",
    "env.kwargs.desc": generate_random_map(64, seed=0),
    "algo.gamma": 0.99,
    "algo.tolerance": 1e-10,
    "eval.episodes": 1,
}


@dataclass(frozen=True)
class Workload:
    config: dict[str, Any]
    peers: Sequence[str] = ()  # libraries, or names of other workloads for rlzoo to run
    secondary_peers: Sequence[str] = ()  # libraries that run only once if they are much slower

    @property
    def all_peers(self) -> list[str]:
        return [*self.peers, *self.secondary_peers]


TORCH_PEERS = "tianshou", "torchrl"
# Steady-state throughput, with equal hyperparameters and an equal number of updates.
THROUGHPUT_WORKLOADS = {
    "ppo-cartpole": Workload(PPO_CARTPOLE, ["sb3"], ["rejax"]),
    "ppo-cartpole-gym": Workload(
        PPO_CARTPOLE | {"env.native": False, "total_steps": 51_200}, ["sb3", "sbx"], TORCH_PEERS
    ),
    "ppo-halfcheetah": Workload(PPO_HALFCHEETAH, ["sb3", "sbx"], TORCH_PEERS),
    "a2c-cartpole": Workload(A2C_CARTPOLE, ["sb3"], TORCH_PEERS),
    "trpo-cartpole": Workload(TRPO_CARTPOLE, ["sb3"], ["tianshou"]),
    "dqn-cartpole": Workload(DQN_CARTPOLE, ["sb3"], ["sbx", *TORCH_PEERS, "rejax"]),
    "per-dqn-cartpole": Workload(PER_DQN_CARTPOLE, ["tianshou", "dqn-cartpole"]),
    "ddpg-pendulum": Workload(PENDULUM | {"algo": "ddpg"}, ["sb3", "sbx"], TORCH_PEERS),
    "td3-pendulum": Workload(PENDULUM | {"algo": "td3"}, ["sb3", "sbx"], [*TORCH_PEERS, "rejax"]),
    "sac-pendulum": Workload(PENDULUM | {"algo": "sac"}, ["sb3", "sbx"], [*TORCH_PEERS, "rejax"]),
    "ppo-pong": Workload(PPO_PONG, ["sb3"], ["sbx", *TORCH_PEERS]),
    "dqn-pong": Workload(DQN_PONG, ["sb3"], ["sbx", *TORCH_PEERS]),
    "pg-cartpole": Workload(PG_CARTPOLE, ["tianshou"]),
    "q-learning-taxi": Workload(Q_LEARNING_TAXI, ["bettermdptools"]),
    "q-learning-taxi-gym": Workload(Q_LEARNING_TAXI | {"env.native": False}, ["bettermdptools"]),
    "value-iteration-lake": Workload(VALUE_ITERATION_LAKE, ["bettermdptools"]),
}

CUDA = {"device": "cuda"}
CUDA_WORKLOADS = {
    "cuda-ppo-halfcheetah": Workload(PPO_HALFCHEETAH | CUDA, ["sb3"]),
    "cuda-ddpg-pendulum": Workload(PENDULUM | CUDA | {"algo": "ddpg"}, ["sb3"]),
    "cuda-td3-pendulum": Workload(PENDULUM | CUDA | {"algo": "td3"}, ["sb3"]),
    "cuda-sac-pendulum": Workload(PENDULUM | CUDA | {"algo": "sac"}, ["sb3"]),
    "cuda-ppo-pong": Workload(PPO_PONG | CUDA | {"total_steps": 5120}, ["sb3"]),
    "cuda-dqn-pong": Workload(DQN_PONG | CUDA | {"total_steps": 3100}, ["sb3"]),
    "cuda-ppo-4096-cartpoles": Workload(PPO_4096_CARTPOLES | CUDA),
}

# Wall time from process start to exit. In solve-*, each library uses its own tuned hyperparameters.
END_TO_END_WORKLOADS = {
    "solve-ppo-cartpole": Workload({"algo": "ppo", "env": "CartPole-v1"}, ["rl_zoo3"]),
    "solve-dqn-cartpole": Workload({"algo": "dqn", "env": "CartPole-v1"}, ["rl_zoo3"]),
    "solve-trpo-cartpole": Workload({"algo": "trpo", "env": "CartPole-v1"}, ["rl_zoo3"]),
    "solve-ppo-pendulum": Workload({"algo": "ppo", "env": "Pendulum-v1"}, ["rl_zoo3"]),
    "million-ppo-cartpole": Workload(PPO_CARTPOLE | {"total_steps": 1_024_000}, ["rejax"]),
}

ALL_WORKLOADS = THROUGHPUT_WORKLOADS | CUDA_WORKLOADS | END_TO_END_WORKLOADS
