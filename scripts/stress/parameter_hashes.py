"""Print a hash of the final parameters and of the metrics for each of a spread of seeded jobs.

    python scripts/stress/parameter_hashes.py [JOB_PREFIX ...] > hashes.txt

A refactoring must leave the output unchanged: run it before and after on one machine, and `diff`.
"""

import csv
import hashlib
import sys
import tempfile

import rlzoo

SHORT = {"preset": "none", "logger": "none", "device": "cpu", "eval.episodes": 3}
REPLAY = {"total_steps": 600, "algo.learning_starts": 200, "network.hidden": [32, 32]}
PONG = {"total_steps": 128, "eval.every": 0, "eval.episodes": 1, "env.max_episode_steps": 60}
DEEP_JOBS = {
    "ppo": ("ppo", "CartPole-v1", {"total_steps": 4096}),
    "ppo-preset": ("ppo", "Pendulum-v1", {"total_steps": 8192, "preset": "ppo/Pendulum-v1"}),
    "ppo-gym": ("ppo", "CartPole-v1", {"total_steps": 2048, "env.native": False}),
    "ppo-workers": ("ppo", "Pendulum-v1", {"total_steps": 2048, "env.workers": 2}),
    "ppo-masks": ("ppo", "Taxi-v4", {"total_steps": 2048, "algo.target_kl": 0.01}),
    "ppo-tuple": ("ppo", "Blackjack-v1", {"total_steps": 2048, "algo.entropy_coef": 0.01}),
    "ppo-mujoco": ("ppo", "Hopper-v5", {"total_steps": 2048, "preset": "none"}),
    "ppo-trading": ("ppo", "rlzoo/Trading-v0", {"total_steps": 2048}),
    "ppo-pong": ("ppo", "ALE/Pong-v5", PONG | {"algo.rollout_steps": 16, "algo.epochs": 1}),
    "a2c": ("a2c", "Acrobot-v1", {"total_steps": 2000}),
    "trpo": ("trpo", "CartPole-v1", {"total_steps": 3072}),
    "trpo-box": ("trpo", "Pendulum-v1", {"total_steps": 2048, "algo.kl_schedule": "linear"}),
    "pg": ("pg", "CartPole-v1", {"total_steps": 3000, "algo.baseline": "value"}),
    "dqn": ("dqn", "CartPole-v1", REPLAY),
    "dqn-per": ("per_dqn", "MountainCar-v0", REPLAY | {"algo.n_step": 3, "algo.dueling": True}),
    "dqn-pong": ("dqn", "ALE/Pong-v5", PONG | {"algo.learning_starts": 110, "algo.batch_size": 8}),
    "ddpg-ou": ("ddpg", "MountainCarContinuous-v0", REPLAY | {"algo.noise": "ou"}),
    "td3": ("td3", "Pendulum-v1", REPLAY | {"env.native": False}),
    "sac": ("sac", "Pendulum-v1", REPLAY | {"algo.normalize_obs": True}),
}
TABULAR = "q_learning double_q_learning expected_sarsa sarsa_lambda td_lambda n_step_sarsa"
TABULAR += " n_step_td mc_control mc_prediction mc_off_policy value_iteration policy_iteration"
JOBS = {
    **{
        f"{name}-{mode}": (algo, env, overrides | {"compile": mode == "compiled"})
        for name, (algo, env, overrides) in DEEP_JOBS.items()
        for mode in ("eager", "compiled")
    },
    **{f"classical-{x}": (x, "FrozenLake-v1", {"total_steps": 5000}) for x in TABULAR.split()},
    "classical-gym": ("sarsa", "Taxi-v4", {"total_steps": 5000, "env.native": False}),
    "classical-linear_sarsa": ("linear_sarsa", "MountainCar-v0", {"total_steps": 2000}),
    "classical-linear_q": ("linear_q_learning", "CartPole-v1", {"total_steps": 2000}),
    "classical-fitted_q": ("fitted_q", "CartPole-v1", {"total_steps": 1000, "algo.samples": 200}),
}


def compute_hashes(run):
    """Return the hashes of the final parameters, and of every metric that is not a time."""
    parameters = sorted(rlzoo.load(run).state_dict().items())
    with (run.dir / "metrics.csv").open(newline="") as file:
        metrics = [
            sorted((name, value) for name, value in row.items() if not name.startswith("time/"))
            for row in csv.DictReader(file)
        ]
    contents = b"".join(array.tobytes() for _, array in parameters), repr(metrics).encode()
    return [hashlib.sha256(content).hexdigest()[:16] for content in contents]


def main():
    for name, (algo, env, overrides) in JOBS.items():
        if name.startswith(tuple(sys.argv[1:]) or ""):
            with tempfile.TemporaryDirectory() as directory:
                run = rlzoo.train(algo, env, SHORT | overrides | {"run_dir": directory}, quiet=True)
                print(name, run.result["mode"], *compute_hashes(run), flush=True)


if __name__ == "__main__":
    main()
