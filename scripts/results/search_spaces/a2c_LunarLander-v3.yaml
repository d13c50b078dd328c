# rlzoo tune algo=a2c env=LunarLander-v3 preset=none total_steps=2e5 eval.episodes=20 --trials 36 --seeds 2 --space THIS_FILE
env.num_envs: [8]
algo.lr: {low: 5.0e-4, high: 8.0e-3, log: true}
algo.gamma: [0.99, 0.995, 0.998]
algo.gae_lambda: [0.9, 0.97, 1.0]
algo.rollout_steps: [8, 16, 32]
algo.entropy_coef: [0.0, 0.01, 0.03]
algo.return_size: [3.0, 8.0, 30.0]
algo.normalize_advantage: [false, true]
algo.normalize_obs: [false, true]
network.activation: [relu, silu]
network.layer_norm: [false, true]
