"""The Gymnasium env rlzoo/Trading-v0. docs/trading.md describes its kwargs."""

import math
import sys
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

import gymnasium as gym
import msgspec
import numpy as np

from rlzoo.core import Array, Count, EnvData, NonNegative, NonNegativeInt
from rlzoo.errors import InputError, build_unknown_name_error
from rlzoo.trading.account import Account
from rlzoo.trading.bars import FEATURE_CLIP, generate_synthetic_bars
from rlzoo.trading.columns import normalize_name
from rlzoo.trading.loading import load_bars
from rlzoo.trading.options import COLUMN_ROLES, LoadOptions

SPLIT_RANGES = {"train": (0, 0.7), "validation": (0.7, 0.85), "test": (0.85, 1), "all": (0, 1)}
MIN_BARS_AFTER_WINDOW = 10
MAX_EXPOSURE = 20.0  # bounds both `positions` and the observed exposure
CostRate = Annotated[float, msgspec.Meta(ge=0, le=0.02)]
Exposure = Annotated[float, msgspec.Meta(ge=-MAX_EXPOSURE, le=MAX_EXPOSURE)]
Info = dict[str, Any]


class TradingConfig(LoadOptions, frozen=True):
    """All env kwargs except `data`."""

    split: Literal["train", "validation", "test", "all"] = "train"
    window: Count = 16
    positions: Annotated[tuple[Exposure, ...], msgspec.Meta(min_length=2)] = (-1.0, 0.0, 1.0)
    continuous: bool = False
    fee: CostRate = 0.0005
    slippage: CostRate = 0.0001
    borrow_rate: NonNegative = 0.03
    episode_length: Count = 256
    validation_length: Count | None = None
    pattern: NonNegative = 0.4
    data_seed: NonNegativeInt = 0


class TradingEnv(gym.Env[Array, Any]):
    """Trades one asset on `data`: a CSV path, a DataFrame, or None for synthetic prices.

    An observation is the features of the last `window` bars, followed by the current exposure. An
    action is a target exposure, or its index in `positions`. The reward is the log return.
    """

    def __init__(self, data: Any = None, render_mode: None = None, **kwargs: Any) -> None:
        self.config = config = _parse_config(kwargs)
        if data is not None:
            # Only the LoadOptions fields are part of the cache key.
            self.bars = load_bars(data, msgspec.convert(msgspec.to_builtins(config), LoadOptions))
        elif config.features:
            raise InputError("env.kwargs.features requires env.kwargs.data. Set it to a CSV file.")
        else:
            self.bars = generate_synthetic_bars(config.pattern, config.data_seed)
        bar_count, self._feature_count = self.bars.features.shape
        if bar_count < (min_bar_count := config.window + MIN_BARS_AFTER_WINDOW):
            problem = f"{self.bars.name} has {bar_count} rows of prices, but needs {min_bar_count}"
            raise InputError(f"{problem}. Use a longer history, or reduce env.kwargs.window.")
        self._flat_features = self.bars.features.reshape(-1)
        self._window_size = config.window * self._feature_count
        high = np.array([FEATURE_CLIP] * self._window_size + [MAX_EXPOSURE], np.float32)
        self.observation_space = gym.spaces.Box(-high, high)
        self._min_exposure, self._max_exposure = min(config.positions), max(config.positions)
        if config.continuous:
            self.action_space = gym.spaces.Box(self._min_exposure, self._max_exposure, (1,))
        else:
            self.action_space = gym.spaces.Discrete(len(config.positions))
        self.set_split(config.split)

    def set_split(self, split: str) -> int:
        """Use `split` from the next reset on, and return its length in steps."""
        self.split, window = split, self.config.window
        length = len(self.bars.closes) - 1 - window
        # A split starts at the last close of the previous one, so that no return is in both.
        self._first_bar, self._last_bar = (window + int(x * length) for x in SPLIT_RANGES[split])
        return self._last_bar - self._first_bar

    def describe_data(self) -> EnvData:
        """Implement the EnvData hook. Reject a split that a run must not train on."""
        if self.split != "train":
            reason = "Training uses the train split, and evaluation the validation split"
            raise InputError(f"{reason}. Remove split={self.split}; use rlzoo backtest --split.")
        summary = f"Data: {self.bars.name}. A score is the log return on its validation split."
        return EnvData(self.bars.name, self.bars.content_hash, summary, ("backtest",))

    def enter_evaluation_mode(self) -> int:
        """Switch to the validation split, and return its length in steps."""
        length = min(self.set_split("validation"), self.config.validation_length or sys.maxsize)
        self._last_bar = self._first_bar + length
        return length

    def create_account(self, bar_index: int) -> Account:
        """Return a new account at `bar_index`, with this env's costs."""
        cost_rate = self.config.fee + self.config.slippage
        return Account(self.bars, bar_index, cost_rate, self.config.borrow_rate)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Array, Info]:
        super().reset(seed=seed)
        start_bar, self._end_bar = self._first_bar, self._last_bar
        if self.split == "train":
            length = min(self.config.episode_length, (self._last_bar - self._first_bar + 1) // 2)
            start_bar = int(self.np_random.integers(self._first_bar, self._last_bar - length + 1))
            self._end_bar = start_bar + length
        self.account = self.create_account(start_bar)
        return self._get_obs_and_info()

    def step(self, action: Any) -> tuple[Array, float, bool, bool, Info]:
        config, account = self.config, self.account
        if account.ruined or account.bar_index == self._end_bar:
            raise gym.error.ResetNeeded("The episode has ended. Call reset before step.")
        if config.continuous and not math.isnan(requested := float(np.ravel(action)[0])):
            target_exposure = min(max(requested, self._min_exposure), self._max_exposure)
        elif not config.continuous and 0 <= action < len(config.positions):
            target_exposure = config.positions[action]
        else:
            raise ValueError(f"the action {action} is not in {self.action_space}")
        reward = account.advance_bar(target_exposure)
        obs, info = self._get_obs_and_info()
        truncated = account.bar_index == self._end_bar and not account.ruined
        return obs, reward, account.ruined, truncated, info

    def _get_obs_and_info(self) -> tuple[Array, Info]:
        account, size = self.account, self._window_size
        obs, end = np.empty(size + 1, np.float32), (account.bar_index + 1) * self._feature_count
        obs[:size] = self._flat_features[end - size : end]
        obs[size] = min(max(account.exposure, -MAX_EXPOSURE), MAX_EXPOSURE)
        info = {"equity": account.equity, "position": account.exposure, "bar": account.bar_index}
        return obs, info


def _parse_config(kwargs: dict[str, Any]) -> TradingConfig:
    valid_keys = [f"env.kwargs.{name}" for name in ("data", *TradingConfig.__struct_fields__)]
    values = {}
    for name, value in kwargs.items():
        if (key := f"env.kwargs.{name}") not in valid_keys:
            raise build_unknown_name_error("key", key, valid_keys)
        values[name] = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    features = values.get("features") or ()
    if isinstance(features, str) or not isinstance(features, Sequence):
        features = [features]
    values |= {"features": features, "columns": _parse_columns(values.get("columns") or {})}
    try:
        config = msgspec.convert(values, TradingConfig)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$.")
        message = f"env.kwargs.{path.rstrip('`')} is invalid: {problem}. See docs/trading.md."
        raise InputError(message) from None
    if min(config.positions) == max(config.positions):
        raise InputError("env.kwargs.positions must contain two different exposures.")
    return config


def _parse_columns(columns: Any) -> dict[str, Any]:
    """Return `env.kwargs.columns` with normalized roles, so that `adj_close` is `adjclose`."""
    if not isinstance(columns, Mapping):  # a shell splits unquoted braces into several arguments
        example = '"env.kwargs.columns={date:NAME,close:NAME}"'
        raise InputError(f"env.kwargs.columns is {columns}. Write {example}, with the quotes.")
    for role in columns:
        if normalize_name(role) not in COLUMN_ROLES:
            raise build_unknown_name_error("env.kwargs.columns key", str(role), COLUMN_ROLES)
    return {normalize_name(role): name for role, name in columns.items()}
