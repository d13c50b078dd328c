"""Tianshou's collector and updates, without its trainer."""

import gymnasium as gym
import torch
from tianshou import algorithm as algorithms
from tianshou import data
from tianshou.algorithm.modelfree.ddpg import ContinuousDeterministicPolicy
from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
from tianshou.algorithm.modelfree.reinforce import DiscreteActorPolicy, ProbabilisticActorPolicy
from tianshou.algorithm.modelfree.sac import AutoAlpha, SACPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.env import DummyVectorEnv, ShmemVectorEnv
from tianshou.env.atari.atari_network import DQNet, ScaledObsInputActionReprNet
from tianshou.exploration import GaussianNoise
from tianshou.utils.net import continuous, discrete
from tianshou.utils.net.common import Net
from torch.distributions import Independent, Normal

from scripts.benchmarks.peers import Config, TrainFunction, build_training_loop, make_env

ON_POLICY_ALGOS = {"pg", "a2c", "trpo", "ppo"}


def build_trainer(config: Config, threads: int) -> TrainFunction:
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    env, num_envs, algo = make_env(config["env"]), config["env.num_envs"], config["algo"]
    if algo in ON_POLICY_ALGOS:
        algorithm = build_on_policy(config, env)
    else:
        algorithm = build_dqn(config, env) if "dqn" in algo else build_off_policy(config, env)
    algorithm.policy.is_within_training_step = True
    vector_env_class = (
        ShmemVectorEnv if num_envs > 1 and config.get("network") == "cnn" else DummyVectorEnv
    )
    buffer = build_buffer(config, algorithm, env)
    envs = vector_env_class([lambda: make_env(config["env"])] * num_envs)
    collector = data.Collector(algorithm, envs, buffer, exploration_noise=True)
    collector.reset(reset_buffer=False)

    def run_on_policy_iteration() -> int:
        collector.reset_buffer(keep_statistics=True)
        collect_kwargs = {"n_episode": num_envs} if algo == "pg" else {"n_step": buffer.maxsize}
        steps = collector.collect(**collect_kwargs).n_collected_steps
        batch_size, epochs = (
            (config["algo.batch_size"], config["algo.epochs"]) if algo == "ppo" else (None, 1)
        )
        algorithm.update(buffer, batch_size, epochs)
        return steps

    def run_off_policy_iteration() -> int:
        steps = collector.collect(n_step=config["algo.train_every"]).n_collected_steps
        algorithm.update(buffer, config["algo.batch_size"])
        return steps

    return build_training_loop(
        run_on_policy_iteration if algo in ON_POLICY_ALGOS else run_off_policy_iteration
    )


def build_buffer(
    config: Config, algorithm: algorithms.Algorithm, env: gym.Env
) -> data.ReplayBuffer:
    if config["algo"] in ON_POLICY_ALGOS:
        steps = (
            env.spec.max_episode_steps if config["algo"] == "pg" else config["algo.rollout_steps"]
        )
        return data.VectorReplayBuffer(config["env.num_envs"] * steps, config["env.num_envs"])
    if config["algo"] != "per_dqn":
        return data.ReplayBuffer(config["algo.buffer_size"])
    buffer = data.PrioritizedReplayBuffer(
        config["algo.buffer_size"], config["algo.priority_alpha"], config["algo.priority_beta"]
    )
    segment = data.ReplayBuffer(2000)  # copying it is much faster than stepping the env
    data.Collector(algorithm, env, segment).collect(2000, random=True, reset_before_collect=True)
    while len(buffer) < config["algo.buffer_size"]:
        buffer.update(segment)
    return buffer


def build_network(config: Config, env: gym.Env, num_outputs: int = 0, with_action: bool = False):
    shape = env.observation_space.shape
    if config.get("network") == "cnn":
        head_kwargs = {} if num_outputs else {"features_only": True, "output_dim_added_layer": 512}
        return ScaledObsInputActionReprNet(DQNet(*shape, num_outputs, **head_kwargs))
    return Net(
        state_shape=shape,
        action_shape=env.action_space.shape if with_action else num_outputs,
        concat=with_action,
        hidden_sizes=config["network.hidden"],
        activation={"tanh": torch.nn.Tanh, "relu": torch.nn.ReLU}[config["network.activation"]],
    )


def build_on_policy(config: Config, env: gym.Env) -> algorithms.Algorithm:
    action_space, torso = env.action_space, build_network(config, env)
    if isinstance(action_space, gym.spaces.Discrete):
        actor = discrete.DiscreteActor(
            preprocess_net=torso, action_shape=action_space.n, softmax_output=False
        )
        policy = DiscreteActorPolicy(actor=actor, action_space=action_space)
    else:
        actor = continuous.ContinuousActorProbabilistic(
            preprocess_net=torso, action_shape=action_space.shape, unbounded=True
        )
        policy = ProbabilisticActorPolicy(
            actor=actor, dist_fn=lambda x: Independent(Normal(*x), 1), action_space=action_space
        )
    options = {"policy": policy, "optim": build_adam(config), "gamma": config["algo.gamma"]}
    if config["algo"] == "pg":
        return algorithms.Reinforce(return_standardization=True, **options)
    shares_torso = config.get("network") == "cnn"
    options["critic"] = discrete.DiscreteCritic(
        preprocess_net=torso if shares_torso else build_network(config, env)
    )
    options["gae_lambda"] = config["algo.gae_lambda"]
    if config["algo"] == "trpo":
        return algorithms.TRPO(
            max_kl=config["algo.max_kl"], optim_critic_iters=config["algo.epochs"], **options
        )
    options["vf_coef"], options["ent_coef"] = config["algo.value_coef"], config["algo.entropy_coef"]
    options["max_grad_norm"] = config["algo.max_grad_norm"]
    if config["algo"] == "a2c":
        return algorithms.A2C(**options)
    return algorithms.PPO(eps_clip=config["algo.clip_range"], **options)


def build_dqn(config: Config, env: gym.Env) -> algorithms.Algorithm:
    model, action_space = build_network(config, env, int(env.action_space.n)), env.action_space
    return algorithms.DQN(
        policy=DiscreteQLearningPolicy(model=model, action_space=action_space, eps_training=0.05),
        target_update_freq=config["algo.target_update_every"] // config["algo.train_every"],
        is_double=False,
        huber_loss_delta=1.0,
        optim=build_adam(config),
        gamma=config["algo.gamma"],
    )


def build_off_policy(config: Config, env: gym.Env) -> algorithms.Algorithm:
    action_space = env.action_space
    actor_kwargs = {
        "preprocess_net": build_network(config, env),
        "action_shape": action_space.shape,
    }
    critic = continuous.ContinuousCritic(
        preprocess_net=build_network(config, env, with_action=True)
    )
    options = {
        "critic": critic,
        "policy_optim": build_adam(config),
        "critic_optim": build_adam(config),
    }
    if config["algo"] == "sac":
        actor = continuous.ContinuousActorProbabilistic(
            **actor_kwargs, unbounded=True, conditioned_sigma=True
        )
        alpha = AutoAlpha(-action_space.shape[0], 0.0, build_adam(config))
        return algorithms.SAC(
            policy=SACPolicy(actor=actor, action_space=action_space), alpha=alpha, **options
        )
    policy = ContinuousDeterministicPolicy(
        actor=continuous.ContinuousActorDeterministic(**actor_kwargs),
        exploration_noise=GaussianNoise(sigma=0.1),
        action_space=action_space,
    )
    return getattr(algorithms, config["algo"].upper())(policy=policy, **options)


def build_adam(config: Config) -> AdamOptimizerFactory:
    return AdamOptimizerFactory(lr=config["algo.lr"])
