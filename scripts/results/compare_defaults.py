"""Compares the scores of rlzoo's and Stable-Baselines3's default hyperparameters at equal steps.

    python -m scripts.results.compare_defaults [ALGO ...]

The peer's scores are cached in runs/peer_defaults, because they are slow and do not change.
"""

import sys
import tempfile

import rlzoo
from scripts.peer_venv import install_peers, score_peer
from scripts.processes import REPOSITORY_ROOT
from scripts.tables import format_mean_and_range, print_header, print_row

SEEDS = range(5)
EVAL_EPISODES = 20
CACHE_DIRECTORY = REPOSITORY_ROOT / "runs" / "peer_defaults"
# Maps an algorithm to (envs, total_steps). No default was tuned on these envs, and they were chosen
# before any score on them was known.
JOBS = {
    "dqn": (["FrozenLake-v1", "Taxi-v4"], 50_000),
    **dict.fromkeys(["a2c", "trpo", "ppo"], (["FrozenLake-v1", "Reacher-v5", "Hopper-v5"], 50_000)),
    **dict.fromkeys(["ddpg", "td3", "sac"], (["Reacher-v5", "InvertedDoublePendulum-v5"], 5000)),
}


def score_rlzoo(algo: str, env: str, steps: int, seed: int) -> float:
    with tempfile.TemporaryDirectory() as directory:
        overrides = {"preset": "none", "total_steps": steps, "seed": seed, "run_dir": directory}
        overrides |= {"eval.every": 0, "eval.episodes": EVAL_EPISODES, "logger": "none"}
        overrides |= {"threads": 1, "env.masks": False}  # the peer uses no action masks
        return rlzoo.train(algo, env, overrides, quiet=True).result["eval_return_mean"]


def score_sb3(algo: str, env: str, steps: int, seed: int) -> float:
    cache_path = CACHE_DIRECTORY / f"{algo}_{env}_{steps}_{seed}.txt"
    if not cache_path.exists():
        install_peers()
        with tempfile.TemporaryDirectory() as directory:
            arguments = algo, env, steps, seed
            score = score_peer("score_sb3_defaults", arguments, seed, EVAL_EPISODES, directory)
        CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
        cache_path.write_text(str(score))
    return float(cache_path.read_text())


def main() -> None:
    if not set(sys.argv[1:]) <= JOBS.keys():
        sys.exit(f"Each ALGO must be one of {', '.join(JOBS)}.")
    print_header("algo", "env", "steps", "rlzoo", "Stable-Baselines3")
    for algo in sys.argv[1:] or JOBS:
        envs, steps = JOBS[algo]
        for env in envs:
            rlzoo_scores = [score_rlzoo(algo, env, steps, seed) for seed in SEEDS]
            sb3_scores = [score_sb3(algo, env, steps, seed) for seed in SEEDS]
            cells = map(format_mean_and_range, (rlzoo_scores, sb3_scores))
            print_row(algo, env, f"{steps:,}", *cells)


if __name__ == "__main__":
    main()
