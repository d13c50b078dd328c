# rlzoo tune algo=a2c env=Pendulum-v1 preset=none total_steps=1e6 eval.episodes=50 --trials 20 --seeds 3 --space THIS_FILE
env.num_envs: [32]
algo.lr: {low: 1.0e-3, high: 1.0e-2, log: true}
algo.gamma: [0.9, 0.95, 0.98]
algo.gae_lambda: [0.8, 0.95]
algo.rollout_steps: [4, 8]
algo.entropy_coef: [0.0, 0.01, 0.03]
algo.return_size: [3.0, 8.0, 30.0]
network.activation: [tanh, silu, relu]
network.layer_norm: [false, true]
