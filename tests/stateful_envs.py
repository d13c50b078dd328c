"""Envs and wrappers that keep state in each of the places where users' code does."""

import csv
import datetime
import enum
import io
import itertools
import random
from collections import Counter, defaultdict, deque, namedtuple
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import pandas as pd
import scipy.stats
from fault_envs import RepeatBitEnv

Fill = namedtuple("Fill", "price size")
LEVELS = [{"scale": 1}, {"scale": 2}, {"scale": 3}]
STEP_COUNTS = {"total": 0}


class Phase(enum.Enum):
    OPEN = 1
    CLOSED = 2


@dataclass(slots=True)
class Order:
    size: np.float32
    phase: Phase
    due: datetime.date


class InventoryEnv(RepeatBitEnv):
    """Holds plain data of many types, with shared references, views and large constants."""

    def __init__(self, token="secret-token"):
        self.settings = {"token": token, "num_orders": 0}
        self.prices = np.arange(100_000.0).reshape(-1, 2)
        self.table = pd.DataFrame({"demand": np.arange(1000)})
        self.orders, self.history = [], deque(maxlen=3)
        self.counts, self.fills, self.visited = Counter(), defaultdict(list), set()
        self.level, self.rng = LEVELS[0], random.Random(0)
        self.sample_noise = np.random.default_rng(0).normal
        self.demand = scipy.stats.poisson(3)
        self.get_bonus = self.get_small_bonus

    def reset(self, *, seed=None, options=None):
        self.grid = np.zeros((2, 3))
        self.row, self.same_grid = self.grid[1], self.grid
        return super().reset(seed=seed)

    def get_small_bonus(self):
        return 1

    def get_large_bonus(self):
        return 100

    def compute_step_reward(self, action):
        count = self.settings["num_orders"] = self.settings["num_orders"] + 1
        due = datetime.date(2000, 1, 1) + datetime.timedelta(count)
        self.orders.append(Order(np.float32(0.1), Phase(1 + count % 2), due))
        self.history.append(self.rng.random() + self.sample_noise())
        self.counts[self.bit] += 1
        self.fills[action].append(Fill(count, 1))
        self.visited.add((self.bit, str(count)))
        self.level, self.quote = LEVELS[count % 3], self.prices[count]
        self.get_bonus = self.get_large_bonus if count == 5 else self.get_bonus
        self.row += 1
        return (
            sum(x.size * x.phase.value + x.due.day for x in self.orders)
            + sum(self.history)
            + self.demand.rvs()
            + self.counts[0]
            + sum(x.price for x in self.fills[0])
            + len(self.visited)
            + self.level["scale"] * self.quote[0] * self.table["demand"][count]
            + self.same_grid.sum()
            + self.get_bonus()
        )


class DataWindowEnv(RepeatBitEnv):
    """Holds pandas objects and an iterator from `reset`, a log, and a serial number."""

    num_instances = 0

    def __init__(self):
        DataWindowEnv.num_instances += 1
        self.serial_number, self.visits = DataWindowEnv.num_instances, defaultdict(lambda: 0)
        dates = pd.date_range("2020-01-01", periods=99, tz="Europe/Paris")
        self.table = pd.DataFrame({"demand": np.arange(99.0), "item": "bolt"}, index=dates)
        self.log = csv.writer(io.StringIO())

    def reset(self, *, seed=None, options=None):
        result = super().reset(seed=seed)
        self.window = self.table.iloc[self.np_random.integers(50) :]
        self.date, self.offsets = self.window.index[0], iter(list(range(40)))
        return result

    def compute_step_reward(self, action):
        self.visits[self.bit] += 1
        self.row = self.window.iloc[next(self.offsets)]
        sample = np.sum(self.observation_space.sample())
        return self.row["demand"] + self.date.day + self.serial_number + self.visits[0] + sample


class ClassCounterEnv(RepeatBitEnv):
    total_steps = 0

    def compute_step_reward(self, action):
        ClassCounterEnv.total_steps += 1
        return self.total_steps


class GlobalCounterEnv(RepeatBitEnv):
    def compute_step_reward(self, action):
        return count_step()


def count_step():
    STEP_COUNTS["total"] += 1
    return STEP_COUNTS["total"]


class GlobalRandomEnv(RepeatBitEnv):
    def compute_step_reward(self, action):
        return random.random() + np.random.random()


class OpaqueEnv(RepeatBitEnv):
    """Its rewards come from a generator, whose position cannot be read."""

    def __init__(self):
        self.rewards, self.total_steps = (x for x in itertools.count()), 0

    def compute_step_reward(self, action):
        self.total_steps += 1
        return next(self.rewards)


class SelfSavingEnv(OpaqueEnv):
    def save_state(self):
        return {"total_steps": self.total_steps, "episode": (self.bit, self.step_count)}

    def load_state(self, state):
        self.total_steps, (self.bit, self.step_count) = state["total_steps"], state["episode"]
        self.rewards = (x for x in itertools.count(self.total_steps))


def make_closure_env():
    total = [0.0]

    def add_to_total(reward):
        total[0] += reward + 1
        return total[0]

    return gym.wrappers.TransformReward(RepeatBitEnv(), add_to_total)


class AnnealedActionWrapper(gym.ActionWrapper):
    """Scales actions by a factor that grows over the run, and prints one line per step."""

    total_steps = 0

    def action(self, action):
        self.total_steps += 1
        print("order")
        return action * np.float64(self.total_steps / (self.total_steps + 10))


class HeavierEachEpisodeWrapper(gym.Wrapper):
    def reset(self, **arguments):
        self.unwrapped.model.body_mass[1] *= 1.1
        return self.env.reset(**arguments)
