"""rejax, which compiles a complete run: each call trains from scratch for `total_steps`."""

from scripts.benchmarks.peers import Config, TrainFunction, limit_cpu_affinity


def build_trainer(config: Config, threads: int) -> TrainFunction:
    limit_cpu_affinity(threads)
    import jax

    agent = build_agent(config).replace(eval_callback=lambda *_: ())
    train, key = jax.jit(agent.train), jax.random.PRNGKey(0)
    return lambda _: int(jax.block_until_ready(train(key))[0].global_step)


def build_agent(config: Config):
    import rejax

    network_kwargs = {"activation": config["network.activation"]}
    options = {
        "env": config["env"],
        "num_envs": config["env.num_envs"],
        "total_timesteps": config["total_steps"],
        "learning_rate": config["algo.lr"],
        "gamma": config["algo.gamma"],
        "eval_freq": config["total_steps"],
    }
    if config["algo"] == "ppo":
        return rejax.PPO.create(
            num_steps=config["algo.rollout_steps"],
            num_epochs=config["algo.epochs"],
            num_minibatches=config["algo.rollout_steps"]
            * config["env.num_envs"]
            // config["algo.batch_size"],
            gae_lambda=config["algo.gae_lambda"],
            clip_eps=config["algo.clip_range"],
            ent_coef=config["algo.entropy_coef"],
            vf_coef=config["algo.value_coef"],
            max_grad_norm=config["algo.max_grad_norm"],
            agent_kwargs=network_kwargs,  # its hidden layers are fixed at 64x64
            **options,
        )
    options |= {
        # It updates after each vector env step, so `train_every` envs match rlzoo's update count.
        "num_envs": config["algo.train_every"],
        "batch_size": config["algo.batch_size"],
        "buffer_size": config["algo.buffer_size"],
        "fill_buffer": 0,  # because every step is timed
        "num_epochs": config["algo.gradient_steps"],
    }
    if config["algo"] == "dqn":
        target_interval = config["algo.target_update_every"]
        return rejax.DQN.create(
            target_update_freq=target_interval, ddqn=False, agent_kwargs=network_kwargs, **options
        )
    size_kwargs = {"hidden_layer_sizes": tuple(config["network.hidden"])}
    if config["algo"] == "sac":
        return rejax.SAC.create(agent_kwargs=network_kwargs, **size_kwargs, **options)
    agent = rejax.TD3.create(
        actor_kwargs=dict(network_kwargs), critic_kwargs=dict(network_kwargs), **options
    )
    return agent.replace(
        actor=agent.actor.clone(**size_kwargs), critic=agent.critic.clone(**size_kwargs)
    )
