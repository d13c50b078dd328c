# rlzoo tune algo=a2c env=MountainCar-v0 preset=none total_steps=1e6 eval.episodes=50 --trials 16 --seeds 3 --space THIS_FILE
env.num_envs: [16]
algo.lr: {low: 1.0e-3, high: 1.0e-2, log: true}
algo.gamma: [0.98, 0.99, 0.995]
algo.rollout_steps: [8, 16]
algo.entropy_coef: [0.003, 0.01, 0.03]
algo.return_size: [8.0, 30.0]
network.activation: [tanh, silu, relu]
