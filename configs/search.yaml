# The search space of each algorithm for `rlzoo tune`. A list is a set of choices; a mapping is a range.
ppo:
  algo.lr: {low: 5.0e-5, high: 5.0e-3, log: true}
  algo.gamma: [0.9, 0.95, 0.98, 0.99, 0.995]
  algo.gae_lambda: [0.8, 0.9, 0.95, 0.98]
  algo.rollout_steps: [32, 128, 256, 1024]
  algo.batch_size: [64, 128, 256, 512]
  algo.epochs: [4, 10, 20]
  algo.clip_range: [0.1, 0.2, 0.3]
  algo.entropy_coef: [0.0, 0.001, 0.01]
a2c:
  algo.lr: {low: 1.0e-4, high: 1.0e-2, log: true}
  algo.gamma: [0.9, 0.95, 0.98, 0.99, 0.995]
  algo.gae_lambda: [0.8, 0.95, 1.0]
  algo.rollout_steps: [4, 8, 16, 64]
  algo.entropy_coef: [0.0, 0.003, 0.01, 0.03]
  algo.return_size: [1.0, 3.0, 8.0]
trpo:
  algo.max_kl: {low: 2.0e-3, high: 0.1, log: true}
  algo.lr: {low: 1.0e-4, high: 1.0e-2, log: true}
  algo.gamma: [0.9, 0.95, 0.98, 0.99, 0.995]
  algo.gae_lambda: [0.8, 0.9, 0.95, 0.98]
  algo.rollout_steps: [64, 128, 512]
pg:
  algo.lr: {low: 3.0e-4, high: 3.0e-2, log: true}
  algo.gamma: [0.9, 0.95, 0.98, 0.99, 0.995]
  algo.rollout_steps: [1, 256, 1024]
  algo.entropy_coef: [0.0, 0.01, 0.1]

dqn: &dqn
  algo.lr: {low: 1.0e-4, high: 5.0e-3, log: true}
  algo.gamma: [0.9, 0.95, 0.98, 0.99, 0.995]
  algo.batch_size: [32, 64, 128, 256]
  algo.train_every: [2, 4, 8]
  algo.n_step: [1, 3, 5]
  algo.target_update_every: {low: 50, high: 2000, log: true}
  algo.epsilon_end: {low: 0.01, high: 0.2}
  network.hidden: [[64, 64], [128, 128], [256, 256]]
double_dqn: *dqn
dueling_dqn: *dqn
per_dqn:
  <<: *dqn
  algo.priority_alpha: {low: 0.3, high: 0.9}

sac: &continuous_control
  algo.lr: {low: 1.0e-4, high: 3.0e-3, log: true}
  algo.gamma: [0.9, 0.95, 0.98, 0.99, 0.995]
  algo.tau: {low: 2.0e-3, high: 5.0e-2, log: true}
  algo.batch_size: [64, 128, 256]
  network.hidden: [[64, 64], [256, 256]]
ddpg: &ddpg
  <<: *continuous_control
  algo.noise: [gaussian, ou]
  algo.noise_std: {low: 0.05, high: 0.6}
td3: *ddpg

q_learning: &td_control
  algo.lr: {low: 0.01, high: 0.8, log: true}
  algo.epsilon_start: {low: 0.05, high: 1.0}
  algo.epsilon_fraction: {low: 0.2, high: 1.0}
double_q_learning: *td_control
sarsa: *td_control
expected_sarsa: *td_control
n_step_sarsa:
  <<: *td_control
  algo.n_step: {low: 1, high: 16, log: true}
sarsa_lambda: &traces
  <<: *td_control
  algo.trace_decay: {low: 0.0, high: 0.95}
mc_control:
  <<: *td_control
  algo.lr: [null, 0.003, 0.01, 0.05]
mc_off_policy:
  algo.epsilon: {low: 0.05, high: 1.0}
  algo.sampling: [ordinary, weighted]
linear_q_learning:
  <<: *td_control
  algo.resolution: {low: 2, high: 10}
linear_sarsa:
  <<: *traces
  algo.resolution: {low: 2, high: 10}
fitted_q:
  algo.width: {low: 0.3, high: 4.0, log: true}
  algo.ridge: {low: 1.0e-3, high: 1.0, log: true}
  algo.gamma: [0.9, 0.95, 0.98, 0.99, 0.995]

# The score of a planning method hardly depends on its hyperparameters.
value_iteration: &planning
  algo.gamma: [0.9, 0.95, 0.98, 0.99, 0.995]
policy_iteration: *planning
