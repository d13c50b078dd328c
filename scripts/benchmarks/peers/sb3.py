"""Stable-Baselines3, and sb3-contrib for TRPO."""

import importlib
from typing import Any

import torch
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecFrameStack

from scripts.benchmarks.peers import Config, TrainFunction

ACTIVATIONS = {"tanh": torch.nn.Tanh, "relu": torch.nn.ReLU}
# Maps rlzoo's keys to constructor arguments in Stable-Baselines3 and SBX.
ARGUMENT_NAMES = {
    "algo.lr": "learning_rate",
    "algo.gamma": "gamma",
    "algo.batch_size": "batch_size",
    "algo.rollout_steps": "n_steps",
    "algo.epochs": "n_epochs",
    "algo.gae_lambda": "gae_lambda",
    "algo.clip_range": "clip_range",
    "algo.entropy_coef": "ent_coef",
    "algo.value_coef": "vf_coef",
    "algo.max_grad_norm": "max_grad_norm",
    "algo.max_kl": "target_kl",
    "algo.cg_steps": "cg_max_steps",
    "algo.buffer_size": "buffer_size",
    "algo.learning_starts": "learning_starts",
    "algo.train_every": "train_freq",
    "algo.gradient_steps": "gradient_steps",
    "algo.target_update_every": "target_update_interval",
}


def import_library(algo: str) -> Any:
    """Return the package that implements `algo`. Only TRPO requires sb3-contrib."""
    return importlib.import_module("sb3_contrib" if algo == "trpo" else "stable_baselines3")


def build_trainer(config: Config, threads: int) -> TrainFunction:
    torch.set_num_threads(threads)
    activation = ACTIVATIONS.get(config.get("network.activation"))
    return build_model_trainer(import_library(config["algo"]), activation, config)


def build_model_trainer(library: Any, activation: Any, config: Config) -> TrainFunction:
    """Build the model from `library`: a CNN if `activation` is None, else an MLP."""
    options = {name: config[key] for key, name in ARGUMENT_NAMES.items() if key in config}
    if config["algo"] == "trpo":
        options["n_critic_updates"] = options.pop("n_epochs")
    if activation is not None:
        options["policy_kwargs"] = {
            "net_arch": config["network.hidden"],
            "activation_fn": activation,
        }
    model = getattr(library, config["algo"].upper())(
        "CnnPolicy" if activation is None else "MlpPolicy",
        make_vector_env(config["env"], config["env.num_envs"]),
        device=config.get("device", "cpu"),
        seed=0,
        **options,
    )

    def train(min_steps: int) -> int:
        start_steps = model.num_timesteps
        return model.learn(min_steps, reset_num_timesteps=False).num_timesteps - start_steps

    return train


def make_vector_env(env_id: str, num_envs: int) -> Any:
    if not env_id.startswith("ALE/"):
        return make_vec_env(env_id, num_envs, seed=0)
    # AtariWrapper does the frame skipping. The envs step in parallel, as they do in rlzoo.
    subprocess_kwargs = {"vec_env_cls": SubprocVecEnv, "vec_env_kwargs": {"start_method": "fork"}}
    vector_kwargs = subprocess_kwargs if num_envs > 1 else {"vec_env_cls": DummyVecEnv}
    envs = make_atari_env(
        f"ale_py:{env_id}", num_envs, 0, env_kwargs={"frameskip": 1}, **vector_kwargs
    )
    return VecFrameStack(envs, 4)
