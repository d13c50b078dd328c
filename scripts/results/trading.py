"""Measures the figures in docs/trading.md.

    python -m scripts.results.trading scores   # a few minutes
    python -m scripts.results.trading speed    # the machine must be otherwise idle

`scores` reads the S&P 500 series from the `arch` package, and `speed` times gym-trading-env. Both
are installed with the peer libraries.
"""

import contextlib
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import rlzoo
from rlzoo.trading.backtest import Backtest
from rlzoo.trading.env import TradingEnv
from scripts.peer_venv import get_peer_site_packages, install_peers, time_snippets
from scripts.processes import REPOSITORY_ROOT
from scripts.tables import print_header, print_row

SEEDS = range(5)
NUM_BARS = 10**6
FIGURES_DIRECTORY = REPOSITORY_ROOT / "docs" / "figures"
# (name of the data, algorithm, env.kwargs)
BACKTEST_JOBS = [
    *(("planted trend", algo, {}) for algo in ("ppo", "dqn", "sac")),
    ("random walk", "ppo", {"pattern": 0}),
    ("S&P 500", "ppo", {"data": "sp500.csv.gz"}),
]
RLZOO_SETUP = """import rlzoo, gymnasium
env = gymnasium.make("rlzoo/Trading-v0", data=frame, split="all")"""
PEER_SETUP = """import gym_trading_env, gymnasium
frame["feature_return"] = frame["close"].pct_change().fillna(0)
options = dict(positions=[-1, 0, 1], trading_fees=6e-4, borrow_interest_rate=1e-4, verbose=0)
env = gymnasium.make("TradingEnv", df=frame, windows=16, **options)"""
PRINT_STEP_MICROSECONDS = """import numpy as np, pandas as pd, time
rng = np.random.default_rng(0)
frame = pd.DataFrame(index=pd.date_range("2000", periods=20_100))
frame["open"] = frame["close"] = np.exp(rng.normal(0, 0.01, len(frame)).cumsum())
{setup}
durations = []
for _ in range(5):
    env.reset(seed=0)
    start_time = time.perf_counter()
    for action in rng.integers(3, size=5000).tolist():
        env.step(action)
    durations.append(time.perf_counter() - start_time)
print(np.median(durations) / 5000 * 1e6)"""


def train_and_backtest(algo: str, seed: int, env_kwargs: dict, directory: str) -> Backtest:
    if "data" not in env_kwargs:  # each seed has its own series, and none has the default series
        env_kwargs = env_kwargs | {"data_seed": seed + 1}
    overrides = {"seed": seed, "env.kwargs": env_kwargs, "logger": "none", "eval.every": 0}
    overrides["run_dir"] = tempfile.mkdtemp(dir=directory)
    return rlzoo.backtest(rlzoo.train(algo, "rlzoo/Trading-v0", overrides, quiet=True))


def format_median_and_range(returns: list[float]) -> str:
    return f"{statistics.median(returns):+.0%} ({min(returns):+.0%} to {max(returns):+.0%})"


def report_scores(directory: str) -> None:
    shutil.copy(get_peer_site_packages() / "arch/data/sp500/sp500.csv.gz", directory)
    header = "policy return", "buy-and-hold return", "policy Sharpe ratio", "seeds ahead"
    print_header("data", "algo", *header)
    for data_name, algo, env_kwargs in BACKTEST_JOBS:
        backtests = [train_and_backtest(algo, seed, env_kwargs, directory) for seed in SEEDS]
        policy_returns = [x.summary["return"]["policy"] for x in backtests]
        baseline_returns = [x.summary["return"]["buy and hold"] for x in backtests]
        cells = map(format_median_and_range, (policy_returns, baseline_returns))
        sharpe = np.nanmean([x.summary["sharpe"]["policy"] for x in backtests])
        win_count = sum(np.greater(policy_returns, baseline_returns))
        print_row(data_name, algo, *cells, f"{sharpe:.2f}", win_count)
    print(backtests[0])
    shutil.copy(backtests[0].dir / "backtest.png", FIGURES_DIRECTORY)


def report_speed(directory: str) -> None:
    snippets = (PRINT_STEP_MICROSECONDS.format(setup=x) for x in (RLZOO_SETUP, PEER_SETUP))
    rlzoo_time, peer_time = time_snippets(*snippets, directory)
    comparison = f"gym-trading-env {peer_time:.1f} µs, {peer_time / rlzoo_time:.1f}x"
    print(f"step: {rlzoo_time:.1f} µs; {comparison}")
    prices = np.exp(np.random.default_rng(0).normal(0, 1e-4, (NUM_BARS, 5)).cumsum(0)).round(5)
    timestamps = pd.date_range("2020", periods=NUM_BARS, freq="min", name="Date")
    frame = pd.DataFrame(prices, timestamps, ["Open", "High", "Low", "Close", "Volume"])
    csv_formats = {}, {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y %H:%M"}
    for index, csv_format in enumerate(csv_formats):
        frame.to_csv(path := Path(directory, f"bars{index}.csv"), **csv_format)
        start_time = time.perf_counter()
        TradingEnv(path)
        seconds = time.perf_counter() - start_time
        print(f"loading {NUM_BARS:,} bars, saved with {csv_format}: {seconds:.1f} s")


def main() -> None:
    reports = {"scores": report_scores, "speed": report_speed}
    if len(sys.argv) != 2 or sys.argv[1] not in reports:
        sys.exit(__doc__)
    install_peers()
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        reports[sys.argv[1]](directory)


if __name__ == "__main__":
    main()
