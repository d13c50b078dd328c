"""TorchRL's collector, losses and replay buffer, with a compiled policy and update."""

import functools
import itertools
from collections.abc import Callable

import gymnasium as gym
import torch
from tensordict import TensorDict
from tensordict.nn import (
    AddStateIndependentNormalScale,
    NormalParamExtractor,
    TensorDictModule,
    TensorDictSequential,
)
from torch import nn
from torchrl import data, modules, objectives
from torchrl._utils import compile_with_warmup
from torchrl.collectors import Collector
from torchrl.envs import DoubleToFloat, ExplorationType, GymWrapper
from torchrl.objectives.value import GAE

from scripts.benchmarks.peers import Config, TrainFunction, build_training_loop, make_env

UpdateFunction = Callable[[TensorDict], None]


class ScalePixels(nn.Module):
    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        return frames / 255


def build_trainer(config: Config, threads: int) -> TrainFunction:
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    num_envs, env_factory = config["env.num_envs"], functools.partial(make_env, config["env"])
    if num_envs > 1:
        is_atari = config.get("network") == "cnn"
        vector_env_class = gym.vector.AsyncVectorEnv if is_atari else gym.vector.SyncVectorEnv
        gym_env = vector_env_class([env_factory] * num_envs, autoreset_mode="SameStep")
    else:
        gym_env = env_factory()
    env = GymWrapper(gym_env, categorical_action_encoding=True)
    if gym_env.observation_space.dtype == "float64":
        env = env.append_transform(DoubleToFloat())
    builders = {"a2c": build_on_policy, "ppo": build_on_policy, "dqn": build_dqn}
    policy, train_on_batch = builders.get(config["algo"], build_off_policy)(config, env)
    steps = config.get("algo.train_every") or num_envs * config["algo.rollout_steps"]
    collector = Collector(
        env, policy, frames_per_batch=steps, compile_policy={"warmup": 1}, track_traj_ids=False
    )
    batches = iter(collector)

    def run_iteration() -> int:
        train_on_batch(next(batches))
        return steps

    return build_training_loop(run_iteration)


def build_network(
    config: Config, env: GymWrapper, num_outputs: int, num_extra_inputs: int = 0
) -> nn.Module:
    if config.get("network") == "cnn":
        layers = {"num_cells": [32, 64, 64], "kernel_sizes": [8, 4, 3], "strides": [4, 2, 1]}
        convolutions = modules.ConvNet(4, activation_class=nn.ReLU, **layers)
        head = [nn.Linear(512, num_outputs)] if num_outputs else []
        return nn.Sequential(ScalePixels(), convolutions, nn.Linear(3136, 512), nn.ReLU(), *head)
    return modules.MLP(
        env.observation_spec["observation"].shape[-1] + num_extra_inputs,
        num_outputs,
        num_cells=config["network.hidden"],
        activation_class={"tanh": nn.Tanh, "relu": nn.ReLU}[config["network.activation"]],
    )


def build_on_policy(config: Config, env: GymWrapper) -> tuple[nn.Module, UpdateFunction]:
    spec = env.action_spec_unbatched
    if isinstance(spec, data.Categorical):
        keys, distribution_class = ["logits"], torch.distributions.Categorical
        layers = build_network(config, env, spec.n)
    else:
        keys, distribution_class = ["loc", "scale"], modules.IndependentNormal
        mean_network = build_network(config, env, spec.shape[-1])
        layers = nn.Sequential(mean_network, AddStateIndependentNormalScale(spec.shape[-1]))
    shares_torso = config.get("network") == "cnn"
    head = (layers[-1:], ["features"]) if shares_torso else (layers, ["observation"])
    actor = modules.ProbabilisticActor(
        TensorDictModule(*head, keys),
        in_keys=keys,
        distribution_class=distribution_class,
        return_log_prob=True,
        default_interaction_type=ExplorationType.RANDOM,
    )
    critic = modules.ValueOperator(
        *((nn.Linear(512, 1), ["features"]) if shares_torso else [build_network(config, env, 1)])
    )
    value_network = critic
    if shares_torso:  # in the loss, the critic reuses the features that the actor computed
        torso = TensorDictModule(layers[:-1], ["observation"], ["features"])
        actor_critic = modules.ActorValueOperator(torso, actor, critic)
        actor, value_network = actor_critic.get_policy_operator(), actor_critic.get_value_operator()
    options = {"entropy_bonus": False, "functional": False}
    options["critic_coeff"] = config["algo.value_coef"]
    if config["algo"] == "ppo":
        options |= {"clip_epsilon": config["algo.clip_range"], "normalize_advantage": True}
    loss_class = objectives.ClipPPOLoss if config["algo"] == "ppo" else objectives.A2CLoss
    loss = loss_class(actor, critic, loss_critic_type="l2", **options)
    update = compile_update(config, loss)
    compute_gae = GAE(
        gamma=config["algo.gamma"], lmbda=config["algo.gae_lambda"], value_network=value_network
    )

    def train_on_batch(rollout: TensorDict) -> None:
        with torch.no_grad():
            samples = compute_gae(rollout).reshape(-1).exclude("next", "features")
        batch_size = config.get("algo.batch_size", len(samples))
        for _ in range(config.get("algo.epochs", 1)):
            for indices in torch.randperm(len(samples)).split(batch_size):
                update(samples[indices])

    return actor, train_on_batch


def build_dqn(config: Config, env: GymWrapper) -> tuple[nn.Module, UpdateFunction]:
    spec = env.action_spec_unbatched
    q_actor = modules.QValueActor(
        build_network(config, env, spec.n), in_keys=["observation"], spec=spec
    )
    loss = objectives.DQNLoss(q_actor, loss_function="smooth_l1", action_space="categorical")
    target_interval = config["algo.target_update_every"] // config["algo.train_every"]
    target_updater = objectives.HardUpdate(loss, value_network_update_interval=target_interval)
    update = compile_update(config, loss)
    exploration = modules.EGreedyModule(spec, eps_init=0.05, eps_end=0.05)
    train_on_batch = add_replay_buffer(config, lambda batch: (update(batch), target_updater.step()))
    return TensorDictSequential(q_actor, exploration), train_on_batch


def build_off_policy(config: Config, env: GymWrapper) -> tuple[nn.Module, UpdateFunction]:
    spec = env.action_spec_unbatched
    action_size, keys = spec.shape[-1], ["loc", "scale"]
    critic = modules.ValueOperator(
        build_network(config, env, 1, action_size), ["observation", "action"]
    )
    if config["algo"] == "sac":
        layers = nn.Sequential(build_network(config, env, 2 * action_size), NormalParamExtractor())
        behavior_policy = actor = modules.ProbabilisticActor(
            TensorDictModule(layers, ["observation"], keys),
            in_keys=keys,
            spec=spec,
            distribution_class=modules.TanhNormal,
            default_interaction_type=ExplorationType.RANDOM,
        )
        loss = objectives.SACLoss(actor, critic, loss_function="l2")
    else:
        actor = modules.Actor(
            nn.Sequential(build_network(config, env, action_size), nn.Tanh()), spec=spec
        )
        behavior_policy = TensorDictSequential(actor, modules.AdditiveGaussianModule(spec, std=0.1))
        loss = (
            objectives.DDPGLoss(actor, critic, delay_actor=True)
            if config["algo"] == "ddpg"
            else objectives.TD3Loss(actor, critic, action_spec=spec, loss_function="l2")
        )
    target_updater = objectives.SoftUpdate(loss, tau=0.005)
    if config["algo"] != "td3":
        update = compile_update(config, loss, post_step=target_updater.step)
        return behavior_policy, add_replay_buffer(config, update)
    update_critics = compile_update(config, loss, lambda batch: loss.value_loss(batch)[0])
    update_actor = compile_update(
        config, loss, lambda batch: loss.actor_loss(batch)[0], target_updater.step
    )
    actor_schedule = itertools.cycle([False, True])
    return behavior_policy, add_replay_buffer(
        config, lambda batch: (update_critics(batch), next(actor_schedule) and update_actor(batch))
    )


def compile_update(
    config: Config, loss: nn.Module, compute_loss=None, post_step=lambda: None
) -> UpdateFunction:
    """Return a compiled Adam step on `compute_loss`, by default the sum of all terms of `loss`."""
    parameters = [parameter for parameter in loss.parameters() if parameter.requires_grad]
    optimizer = torch.optim.Adam(parameters, torch.tensor(config["algo.lr"]))

    def sum_loss_terms(batch: TensorDict) -> torch.Tensor:
        return sum(term for name, term in loss(batch).items() if name.startswith("loss"))

    def update(batch: TensorDict) -> None:
        optimizer.zero_grad()
        (compute_loss or sum_loss_terms)(batch).backward()
        if "algo.max_grad_norm" in config:
            nn.utils.clip_grad_norm_(parameters, config["algo.max_grad_norm"])
        optimizer.step()
        post_step()

    return compile_with_warmup(update, warmup=1)


def add_replay_buffer(config: Config, update: Callable[[TensorDict], object]) -> UpdateFunction:
    storage = data.LazyTensorStorage(config["algo.buffer_size"])
    buffer = data.TensorDictReplayBuffer(storage=storage, batch_size=config["algo.batch_size"])

    def train_on_batch(transitions: TensorDict) -> None:
        buffer.extend(transitions)
        update(buffer.sample())

    return train_on_batch
