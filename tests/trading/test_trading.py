"""The trading env's accounting and data splits, and training and backtesting on it."""

import math
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import yaml
from gymnasium.utils.env_checker import check_env
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import given
from hypothesis import strategies as st
from support import RLZOO_COMMAND, load_parameters, read_metric, run_command

import rlzoo
from rlzoo.config.compose import ComposedConfig
from rlzoo.config.overrides import normalize_overrides
from rlzoo.experiment.sweep import Sweep
from rlzoo.trading.backtest import compute_metrics
from rlzoo.trading.env import TradingEnv

ENV_ID = "rlzoo/Trading-v0"
NO_COSTS = {"fee": 0, "slippage": 0, "borrow_rate": 0}
SHORT, CASH, LONG = range(3)


def create_env(closes, opens=None, **kwargs):
    """Return a reset env on yearly bars. Its first order is filled in the bar at index 1."""
    columns = {"close": closes} | ({"open": opens} if opens else {})
    frame = pd.DataFrame(
        {name: np.pad(prices, (1, 10), "edge") for name, prices in columns.items()}
    )
    frame.index = pd.date_range("2000", periods=len(frame), freq="8766h")
    env = TradingEnv(frame, split="all", window=1, jumps="keep", **kwargs)
    env.reset()
    return env


def create_random_frame(seed, row_count=60):
    prices = np.exp(np.random.default_rng(seed).normal(0, 0.01, 3 * row_count).cumsum())
    dates = pd.date_range("2020", periods=row_count)
    return pd.DataFrame(prices.reshape(row_count, 3), dates, ["open", "close", "extra"])


def run_episode(env, actions):
    """Return (obs, reward, terminated, truncated, info) for the reset and for each step."""
    steps = [(env.reset(seed=0)[0].tolist(), 0.0, False, False, {"equity": 1})]
    for action in actions:
        obs, reward, terminated, truncated, info = env.step(np.array([action]))
        steps.append((obs.tolist(), reward, terminated, truncated, info))
        if terminated or truncated:
            break
    return steps


@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")
@pytest.mark.parametrize("kwargs", [{}, {"continuous": True}, {"split": "test"}])
def test_env_passes_gymnasium_checker(kwargs):
    check_env(gym.make(ENV_ID, **kwargs).unwrapped)


def test_equity_matches_manual_calculation():
    costs = {"fee": 0.008, "slippage": 0.002, "borrow_rate": 0.1}
    env = create_env([90, 110, 99, 90], [90, 100, 120, 100], **costs)
    # An equity of 1 buys 1 / 1.01 of stock at 100, which closes at 110.
    assert env.step(LONG)[4]["equity"] == pytest.approx(1.0891089)
    # At 120 it is worth 1.1881188. Going short sells 2 * 1.1881188 / 1.01 = 2.3527105 for a cost of
    # 0.0235271, and leaves 1.1645917 short. The drop to 99 gains 17.5% of that.
    assert env.step(SHORT)[4]["equity"] == pytest.approx(1.3683953)
    # One year of interest on 0.9607882 is 0.0960788. Covering at 100 costs 0.9704931 plus 1%.
    expected = 2 * 1.1645917 - 0.0960788 - 0.9704931 * 1.01
    assert env.step(CASH)[4]["equity"] == pytest.approx(expected)


def test_order_fills_at_next_close_without_opens():
    env = create_env([100, 200, 220], **NO_COSTS)
    assert [env.step(LONG)[1] for _ in range(2)] == pytest.approx([0, math.log(1.1)])


def test_reversing_position_at_constant_price_loses_trading_costs():
    env = create_env([100] * 5)
    assert all(env.step(action)[1] < -0.0005 for action in [LONG, SHORT] * 5)


@pytest.mark.parametrize("exposure", [-1, 2])
def test_interest_compounds_on_short_and_leveraged_positions(exposure):
    env = create_env([100] * 5, **NO_COSTS | {"borrow_rate": 0.1, "positions": [0, exposure]})
    assert [env.step(1)[4]["equity"] for _ in range(4)] == pytest.approx([1, 0.9, 0.81, 0.729])


@pytest.mark.parametrize("opens", [None, [100, 100, 250]], ids=["at_close", "at_open"])
def test_ruin_terminates_episode_with_lowest_reward(opens):
    ruined_env = create_env([100, 100, 90 if opens else 250], opens)
    solvent_env = create_env([100, 100, 199.99], **NO_COSTS)
    ruined_env.step(SHORT)
    solvent_env.step(SHORT)
    ruined_obs, ruined_reward, *ruined_flags, _ = ruined_env.step(SHORT)
    _, solvent_reward, *solvent_flags, _ = solvent_env.step(SHORT)
    assert (ruined_flags, solvent_flags) == ([True, False], [False, False])
    assert ruined_reward < solvent_reward < -9
    assert ruined_env.observation_space.contains(ruined_obs)


@given(st.integers(0, 99), st.integers(5, 59))
def test_steps_have_no_lookahead_and_rewards_sum_to_log_equity(seed, first_changed_bar):
    actions, frame = np.random.default_rng(seed).uniform(-3, 3, 99), create_random_frame(seed)
    changed_bars = 7 * create_random_frame(seed + 1)[first_changed_bar:]
    changed_frame = pd.concat([frame[:first_changed_bar], changed_bars])
    kwargs = {"split": "all", "window": 3, "features": ["extra"], "jumps": "keep"}
    kwargs |= {"continuous": True, "positions": [-3, 3]}
    steps = run_episode(TradingEnv(frame, **kwargs), actions)
    changed_steps = run_episode(TradingEnv(changed_frame, **kwargs), actions)

    first_changed_step = first_changed_bar - kwargs["window"]
    assert steps[:first_changed_step] == changed_steps[:first_changed_step]
    assert steps[first_changed_step] != changed_steps[first_changed_step]
    _, _, terminated, truncated, info = steps[-1]
    assert sum(step[1] for step in steps) == pytest.approx(math.log(info["equity"]))
    assert (len(steps), terminated, truncated) == (57, False, True)


def test_observations_are_invariant_to_price_scale_and_unused_columns():
    frame = create_random_frame(0)
    expected, _ = TradingEnv(frame, split="test").reset()
    actual, _ = TradingEnv(frame.assign(extra=0) * 1000, split="test").reset()
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_splits_are_contiguous_and_seed_determines_start_bar():
    frame = create_random_frame(0, 117)

    def get_bar_range(split):
        steps = run_episode(TradingEnv(frame, split=split, continuous=True), [0] * 200)
        return steps[1][4]["bar"] - 1, steps[-1][4]["bar"]

    bar_ranges = [get_bar_range(split) for split in ("validation", "test", "all")]
    assert bar_ranges == [(86, 101), (101, 116), (16, 116)]
    env = TradingEnv(frame)
    start_bars = [env.reset(seed=seed % 200)[1]["bar"] for seed in range(400)]
    assert start_bars[:200] == start_bars[200:]
    assert (min(start_bars), max(start_bars) + 35) == (16, 86)


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ({"fee": -1}, "env.kwargs.fee is invalid"),
        ({"windw": 3}, "Did you mean 'env.kwargs.window'"),
        ({"positions": [1, 1]}, "two different"),
        ({"split": "test"}, "Remove split=test"),
    ],
)
def test_invalid_kwargs_are_rejected(train, kwargs, message):
    with pytest.raises(rlzoo.InputError, match=message):
        train(env=ENV_ID, env__kwargs=kwargs)


def test_training_and_evaluation_are_independent_of_test_split(train):
    frame = create_random_frame(0, 117)
    changed_frame = pd.concat([frame[:102], create_random_frame(1, 117)[102:]])
    run = train(env=ENV_ID, env__kwargs={"data": frame}, eval__every=128)
    changed_run = train(env=ENV_ID, env__kwargs={"data": changed_frame}, eval__every=128)
    np.testing.assert_array_equal(load_parameters(run), load_parameters(changed_run))
    assert read_metric(run, "eval/return_mean") == read_metric(changed_run, "eval/return_mean")
    assert set(read_metric(run, "eval/length").values()) == {15}
    summary = rlzoo.backtest(run, split="validation", data=frame).summary
    assert math.log1p(summary["return"]["policy"]) == pytest.approx(run.result["eval_return_mean"])
    assert len(rlzoo.report("runs").summaries) == 2


def test_run_rejects_changed_data_and_accepts_moved_data(train):
    frame = create_random_frame(0)
    frame.to_csv("prices.csv")
    run = train(env=ENV_ID, env__kwargs={"data": "prices.csv"})
    assert rlzoo.resume(run, total_steps=1024, quiet=True).result["steps"] == 1024
    Path("prices.csv").rename("moved.csv")
    create_random_frame(0, 61).to_csv("prices.csv")
    for command in rlzoo.evaluate, rlzoo.backtest, lambda run: rlzoo.resume(run, total_steps=2000):
        with pytest.raises(rlzoo.InputError, match="have changed"):
            command(run)

    process = run_command(RLZOO_COMMAND, "backtest", str(run.dir), "--data=moved.csv", "--out=out")
    assert process.stdout.startswith("test split of moved.csv: 7 bars, 2020-02-22 to 2020-02-29")
    returns = pd.read_csv("out/summary.csv", index_col=0)["return"]
    buy_and_hold_return = frame["close"].iloc[-1] / frame["open"].iloc[-7] / 1.0006 - 1
    assert returns[["buy and hold", "cash"]].tolist() == pytest.approx([buy_and_hold_return, 0])
    assert set(pd.read_csv("out/trades.csv")["price"].round(9)) <= set(frame["open"][-7:].round(9))


def test_backtest_metrics_match_manual_calculation():
    history = pd.DataFrame({"equity": [1, 1.5, 0.75, 1.5], "traded": [0, 1, -3, 0]})
    dates = pd.date_range("2000", periods=4, freq="2191.5h")
    history = history.assign(trading_cost=0.01, interest=0.02, date=dates)
    sharpe = 2 / 3 / (7 / 12) ** 0.5
    expected = {"return": 0.5, "sharpe": sharpe, "max_drawdown": 0.5, "turnover": 3, "costs": 0.12}
    assert compute_metrics(history) == pytest.approx(expected)


def test_ppo_outperforms_buy_and_hold_on_synthetic_trend():
    overrides = {"total_steps": 2e4, "logger": "none", "eval.every": 0}
    backtest = rlzoo.backtest(rlzoo.train("ppo", ENV_ID, overrides, quiet=True))
    assert "synthetic" in backtest.title
    assert backtest.summary["return"]["policy"] > backtest.summary["return"]["buy and hold"] + 1


def test_time_limit_shortens_training_episodes_only(train):
    run = train(
        env=ENV_ID,
        env__kwargs={"data": (frame := create_random_frame(0, 117))},
        env__max_episode_steps=5,
        eval__every=256,
    )
    assert set(read_metric(run, "train/length").values()) == {5}
    assert set(read_metric(run, "eval/length").values()) == {15}
    assert "15 bars" in rlzoo.backtest(run, data=frame).title


@pytest.mark.parametrize(
    ("argument", "expected"),
    [
        (
            "columns={date:日期,close:Adj Close,open:null}",
            {"date": "日期", "close": "Adj Close", "open": None},
        ),
        ("date_format=%b %d, %Y (%H:%M)", "%b %d, %Y (%H:%M)"),
        ("features=[成交量,vol]", ["成交量", "vol"]),
    ],
)
def test_kwargs_need_no_hydra_quotes(argument, expected):
    (normalized,) = normalize_overrides([f"env.kwargs.{argument}"])
    override = OverridesParser.create().parse_override(normalized)
    assert override.value() == expected


def test_format_1_run_with_price_jump_still_opens_and_is_skipped_by_its_sweep(train):
    frame = create_random_frame(0)
    frame.iloc[:20] *= 7
    frame.to_csv("prices.csv")
    kwargs = {"data": "prices.csv", "jumps": "keep", "validation_length": 4}
    run = train(env=ENV_ID, env__kwargs=kwargs, env__max_episode_steps=4, run_dir="sweep/old")
    stored = yaml.safe_load((run.dir / "config.yaml").read_text()) | {"format": 1}
    stored["env"]["kwargs"] = {"data": "prices.csv"}
    (run.dir / "config.yaml").write_text(yaml.safe_dump(stored))
    assert rlzoo.evaluate(run)["returns"] == [run.result["eval_return_mean"]]
    assert "7 bars" in rlzoo.backtest(run).title

    values = {k: x for k, x in stored.items() if k not in ("format", "algo_name", "data_hash")}
    composed = ComposedConfig(values | {"allow_code": False, "resume": None}, "ppo", frozenset())
    sweep = Sweep(Path("sweep").absolute())
    for overrides in {}, {"env.kwargs.jumps": "keep"}:
        job = sweep._build_job(composed.apply_overrides(overrides), 0)
        assert sweep.directory.assign_run_directory(job.config, {}) == run.dir
    with pytest.raises(rlzoo.InputError, match="jumps=keep"):
        sweep._build_job(composed.apply_overrides({"seed": 5}), 0)
    assert rlzoo.resume(run, total_steps=640, quiet=True).result["steps"] == 640
