# Later entries override earlier ones, and the command line overrides them all.
defaults:
  - _self_
  - algo: ppo
  - optional preset@_global_: ${rlzoo.family_preset:${oc.select:preset,${algo}/${env}}}
  - optional preset: ${algo}/${env}
  - optional env: CartPole-v1
  - network: auto
  - logger: tensorboard
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

seed: 0
total_steps: 1e6 # env transitions summed over all envs, rounded up to a complete iteration
run_dir: null # null creates a new directory under runs/
resume: null # the directory of a run to resume
init_from: null # the directory of a run whose policy parameters initialize this one
allow_code: false # allow importing the modules that a loaded run's config names
device: auto # or cpu, cuda, cuda:1, mps
threads: auto
compile: auto # or true, false

env:
  id: ${hydra:runtime.choices.env}
  num_envs: 1
  workers: 1 # processes that step the envs; 1 steps them in the main process
  native: true # train on the tensor implementation of the env, if there is one
  masks: true # apply the env's action masks, if it provides any
  rescale_obs: true # shift and scale the observation features that are too large to learn from
  episodic_life: false # Atari: a lost life is a termination for the learner, and FIRE follows it
  clip_reward: auto # train on rewards clipped to [-1, 1]; auto is true for Atari
  max_episode_steps: null # null keeps the env's registered limit
  index_kwarg: null # a constructor argument that receives a distinct integer for each live instance
  resume: auto # how a resumed run restores its envs; or replay, reset
  kwargs: {}
  wrappers: []

network:
  _target_: auto
  hidden: [64, 64] # mlp
  activation: tanh # mlp
  features: 512 # cnn
  pad_edges: true # cnn
  layer_norm: false

# Intervals are in steps, and 0 means only at the end.
eval:
  every: auto # total_steps / 5
  episodes: 10
  max_steps: 10000 # truncates episodes of an env that has no time limit
checkpoint:
  every: auto # total_steps / 10, unless saving would take a noticeable fraction of the run time
  seconds: 60 # also save at this wall-clock interval
log:
  every: auto # total_steps / 200
  histograms: false # of the policy's parameters, at each evaluation
  video: true # a GIF of the final policy for the loggers, if the env can render

# rlzoo creates the run directory itself, after it has validated the config.
hydra:
  output_subdir: null
  job:
    name: train
  run:
    dir: .
  sweep:
    dir: ${hydra.runtime.cwd}/runs/sweep_${now:%Y%m%d-%H%M%S}
    subdir: .
  callbacks:
    multirun_interceptor:
      _target_: rlzoo.cli.train.MultirunInterceptor
