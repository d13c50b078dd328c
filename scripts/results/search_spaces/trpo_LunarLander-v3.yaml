# rlzoo tune algo=trpo env=LunarLander-v3 preset=none total_steps=2e5 eval.episodes=20 --trials 18 --seeds 2 --space THIS_FILE
algo.max_kl: {low: 0.005, high: 0.04, log: true}
algo.cg_damping: [0.03, 0.1]
algo.gamma: [0.99, 0.995]
algo.gae_lambda: [0.9, 0.95, 0.98]
algo.rollout_steps: [64, 128]
algo.normalize_obs: [false, true]
network.activation: [tanh, silu, relu]
