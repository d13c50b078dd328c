"""Times inference, short commands, a parallel sweep and a large report.

    python -m scripts.benchmarks.workflow_speed

The machine must be otherwise idle.
"""

import shutil
import statistics
import tempfile
from pathlib import Path

import rlzoo
from scripts.peer_venv import install_peers, time_snippets
from scripts.processes import RLZOO_EXECUTABLE, TRAIN_COMMAND, run_command
from scripts.tables import print_header, print_row

SWEEP_ARGUMENTS = ["-m", "algo=dqn,ppo", "env=CartPole-v1,Acrobot-v1", "total_steps=3e4"]
NUM_REPORT_RUNS = 1000
RLZOO_SETUP = """import rlzoo
run = rlzoo.train("ppo", "{env}", dict(preset="none", total_steps=1), quiet=True)
act = rlzoo.load(run).act"""
SB3_SETUP = """from stable_baselines3 import PPO
model = PPO("MlpPolicy", "{env}", device="cpu")
act = lambda obs: model.predict_values(obs, deterministic=True)"""
PRINT_ACT_MICROSECONDS = """
import gymnasium, statistics, timeit, torch
torch.set_num_threads(1)
obs = gymnasium.make("{env}").reset(seed=0)[0]
print(statistics.median(timeit.repeat(lambda: act(obs), number=2000, repeat=7)) / 2000 * 1e6)"""


def time_inference(directory: str) -> None:
    for env in "CartPole-v1", "Pendulum-v1":
        snippets = ((x + PRINT_ACT_MICROSECONDS).format(env=env) for x in (RLZOO_SETUP, SB3_SETUP))
        rlzoo_time, sb3_time = time_snippets(*snippets, directory)
        comparison = f"SB3's `predict` {sb3_time:.1f} µs, {sb3_time / rlzoo_time:.1f}x"
        print_row(f"`policy.act` on {env}", f"{rlzoo_time:.1f} µs; {comparison}")


def time_short_commands(directory: str) -> None:
    for arguments in ["algo=q_learning", "env=Taxi-v4"], ["--help"]:
        command = [*TRAIN_COMMAND, *arguments]
        seconds = statistics.median(run_command(command, directory).wall_seconds for _ in range(5))
        print_row(f"`train.py {' '.join(arguments)}`", f"{seconds:.1f} s")


def time_sweep(directory: str) -> None:
    def run_sweep(*arguments: str) -> float:
        return run_command([*TRAIN_COMMAND, *SWEEP_ARGUMENTS, *arguments], directory).wall_seconds

    run_sweep("hydra/launcher=joblib", "run_dir=warmup")  # fills the compiler cache
    serial = run_sweep("seed=0,1,2", "run_dir=serial")
    parallel = run_sweep("seed=0,1,2", "hydra/launcher=joblib", "run_dir=parallel")
    comparison = f"{parallel:.0f} s with joblib, {serial / parallel:.2f}x"
    print_row("sweep of 12 jobs", f"{serial:.0f} s serially; {comparison}")


def time_report(directory: str) -> None:
    """Report on copies of `time_sweep`'s runs, relabeled as 10 envs x 10 configs x 10 seeds."""
    sources = sorted(Path(directory, "serial").glob("dqn*"))
    ignore = shutil.ignore_patterns("events*", "*.safetensors")
    for index in range(NUM_REPORT_RUNS):
        destination = Path(directory, "copies", str(index))
        shutil.copytree(sources[index % len(sources)], destination, ignore=ignore)
        config = rlzoo.Run(sources[0]).config | {"seed": index % 10}
        config["algo"]["lr"], config["env"]["id"] = index // 10 % 10, f"Env{index // 100}"
        rlzoo.Run(destination).write_config(config)
    seconds = run_command([RLZOO_EXECUTABLE, "report", "copies"], directory).wall_seconds
    print_row(f"report on {NUM_REPORT_RUNS:,} runs", f"{seconds:.1f} s")


def main() -> None:
    install_peers()
    print_header("job", "time")
    with tempfile.TemporaryDirectory() as directory:
        for measure in time_inference, time_short_commands, time_sweep, time_report:
            measure(directory)


if __name__ == "__main__":
    main()
