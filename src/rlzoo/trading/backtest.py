"""Backtests a trading policy on one split, against buy-and-hold and cash baselines."""

import contextlib
import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import style
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter, PercentFormatter

from rlzoo.analysis.figures import COLORS, STYLE_PATH
from rlzoo.core import EnvFactory, Policy
from rlzoo.envs.wrappers import extend_time_limits
from rlzoo.errors import InputError
from rlzoo.outputs import write_output_directory
from rlzoo.trading.account import Account
from rlzoo.trading.bars import YEAR, Bars
from rlzoo.trading.env import TradingEnv

BASELINE_EXPOSURES = {"buy and hold": 1.0, "cash": 0.0}
STRATEGY_COLORS = {"policy": COLORS[0], "buy and hold": COLORS[1], "cash": COLORS[-1]}
ACCOUNT_FIELDS = ["bar_index", "equity", "exposure", "traded_value", "trading_cost", "interest"]
TRADE_COLUMNS = ["date", "price", "traded", "trading_cost", "exposure", "equity"]
METRIC_FORMATTERS = {
    "return": "{:+.1%}".format,
    "sharpe": "{:.2f}".format,
    "max_drawdown": "{:.1%}".format,
    "turnover": "{:.1f}".format,
    "costs": "{:.1%}".format,
}


@dataclass(frozen=True)
class Backtest:
    """The result of a backtest, whose files are in the directory `dir`."""

    title: str
    summary: pd.DataFrame  # the metrics, with one row for the policy and one per baseline
    trades: pd.DataFrame
    dir: Path

    def __str__(self) -> str:
        return f"{self.title}\n{self.summary.to_string(formatters=METRIC_FORMATTERS, na_rep='-')}"


def run_backtest(policy: Policy, env_factory: EnvFactory, split: str, out: Path) -> Backtest:
    """Run `policy` on `split`, and write summary.csv, trades.csv and backtest.png to `out`."""
    with contextlib.closing(env_factory.make()) as env:
        if not isinstance(trading_env := env.unwrapped, TradingEnv):
            problem = f"A backtest requires rlzoo/Trading-v0, not {env_factory.name}"
            raise InputError(f"{problem}. Use rlzoo evaluate.")
        extend_time_limits(env, split_length := trading_env.set_split(split))
        obs, terminated, truncated = env.reset(seed=0)[0], False, False
        start_bar, rows = trading_env.account.bar_index, [_get_row(trading_env.account)]
        while not (terminated or truncated):
            obs, _, terminated, truncated, _ = env.step(policy.act(obs))
            rows.append(_get_row(trading_env.account))
    # The baselines continue after the policy's ruin, but end with it if a user's wrapper ends it.
    bars, account = trading_env.bars, trading_env.account
    step_count = split_length if account.ruined else account.bar_index - start_bar
    histories = {"policy": _build_history(rows, bars)}
    for name, exposure in BASELINE_EXPOSURES.items():
        rows = [_get_row(account := trading_env.create_account(start_bar))]
        for _ in range(step_count):
            account.advance_bar(0.0 if account.ruined else exposure)
            rows.append(_get_row(account))
        histories[name] = _build_history(rows, bars)

    start_date, end_date = histories["cash"]["date"].iloc[[0, -1]].dt.date
    title = f"{split} split of {bars.name}: {step_count:,} bars, {start_date} to {end_date}"
    summary = pd.DataFrame({name: compute_metrics(x) for name, x in histories.items()}).T
    trades = histories["policy"].loc[histories["policy"]["traded"] != 0, TRADE_COLUMNS]
    contents = {
        "trades.csv": trades.to_csv(index=False).encode(),
        "summary.csv": summary.to_csv(index_label="strategy").encode(),
        "backtest.png": _render_figure(histories, title),
    }
    write_output_directory(out, "backtest", contents, _list_legacy_files(out, contents))
    return Backtest(title, summary, trades, out)


def compute_metrics(history: pd.DataFrame) -> dict[str, float]:
    """Return one row of summary.csv. The Sharpe ratio is annualized, with a risk-free rate of 0.

    `history` has one row per bar, with date, equity, traded, trading_cost and interest.
    """
    equity, dates = history["equity"], history["date"].to_numpy()
    returns = equity.pct_change().dropna()
    bars_per_year = len(returns) / ((dates[-1] - dates[0]) / YEAR)
    mean, std = returns.mean(), returns.std()
    return {
        "return": equity.iloc[-1] - 1,
        "sharpe": mean / std * bars_per_year**0.5 if std > 0 else np.nan,
        "max_drawdown": _compute_drawdown(equity).max(),
        "turnover": (history["traded"].abs() / equity.shift()).sum(),
        "costs": (history["trading_cost"] + history["interest"]).sum(),
    }


def _get_row(account: Account) -> list[float]:
    return [getattr(account, name) for name in ACCOUNT_FIELDS]


def _build_history(rows: list[list[float]], bars: Bars) -> pd.DataFrame:
    history = pd.DataFrame(rows, columns=ACCOUNT_FIELDS).rename(columns={"traded_value": "traded"})
    indices = history["bar_index"]
    return history.assign(date=bars.dates[indices], price=bars.fill_prices[indices])


def _compute_drawdown(equity: pd.Series) -> pd.Series:
    return 1 - equity / equity.cummax()


def _list_legacy_files(out: Path, contents: dict[str, bytes]) -> list[str]:
    """Return the files of a backtest in `out` from release 0.1, identified by their first lines."""
    with contextlib.suppress(OSError):
        if all(
            (out / name).is_file() and (out / name).read_bytes().startswith(content.splitlines()[0])
            for name, content in contents.items()
        ):
            return list(contents)
    return []


def _render_figure(histories: dict[str, pd.DataFrame], title: str) -> bytes:
    with style.context(STYLE_PATH):
        figure = Figure((10, 6), layout="constrained")
        axes = figure.subplots(3, sharex=True, height_ratios=[3, 1, 1.3])
        equity_ax, exposure_ax, drawdown_ax = axes
        for name, history in histories.items():
            dates, equity, color = history["date"], history["equity"], STRATEGY_COLORS[name]
            equity_ax.plot(dates, equity, color=color, label=name, lw=1.2)
            drawdown_ax.plot(dates, -_compute_drawdown(equity), color=color, lw=1)
        exposure_ax.step("date", "exposure", data=histories["policy"], color=COLORS[0], lw=0.6)
        low, high = equity_ax.dataLim.intervaly
        equity_ax.set(title=title, ylabel="equity", yscale="log" if high > 10 * low else "linear")
        # The default labels of a log axis are mathtext, which the style disables.
        equity_ax.yaxis.set(major_formatter="{x:g}", minor_formatter=LogFormatter())
        equity_ax.legend(frameon=False)
        exposure_ax.set_ylabel("position")
        drawdown_ax.set_ylabel("drawdown")
        drawdown_ax.yaxis.set_major_formatter(PercentFormatter(1))
        figure.savefig(file := io.BytesIO(), format="png", dpi=100)
    return file.getvalue()
