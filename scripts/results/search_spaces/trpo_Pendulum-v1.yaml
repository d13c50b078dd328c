# rlzoo tune algo=trpo env=Pendulum-v1 preset=none total_steps=1e5 eval.episodes=50 --trials 40 --seeds 3 --space THIS_FILE
algo.max_kl: {low: 0.004, high: 0.05, log: true}
algo.cg_damping: {low: 0.03, high: 1.0, log: true}
algo.lr: {low: 1.0e-3, high: 2.0e-2, log: true}
algo.gamma: [0.9, 0.95, 0.98]
algo.gae_lambda: [0.5, 0.8, 0.95]
algo.rollout_steps: [32, 64, 128]
algo.initial_std: [0.7, 1.0, 1.5]
algo.normalize_obs: [false, true]
network.activation: [silu, relu]
