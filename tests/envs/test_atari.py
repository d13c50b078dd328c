"""Atari games through ale-py's vector env."""

from contextlib import closing

import numpy as np
import pytest
from support import read_metric

import rlzoo
from rlzoo.buffers.replay import ReplayBuffer
from rlzoo.checkpoint.file import CheckpointSection
from rlzoo.envs import atari
from rlzoo.envs.atari import AtariBatchEnv
from rlzoo.envs.factory import build_env_factory
from rlzoo.envs.training_batch import SyncBatchEnv


def test_vector_env_matches_single_games_and_shifts_frame_stack_by_one():
    factory = build_env_factory("ALE/Breakout-v5", num_envs=2)
    assert (factory.spaces.observations.shape, factory.frame_stack) == ((4, 84, 84), 4)
    atari_envs = AtariBatchEnv(factory, [1, 2])
    rng, done_steps = np.random.default_rng(0), []
    with closing(atari_envs), closing(SyncBatchEnv(factory, [1, 2])) as sync_envs:
        for t in range(400):
            obs, actions = atari_envs.observe().copy(), rng.integers(4, size=2)
            np.testing.assert_array_equal(sync_envs.observe(), obs)
            batch = atari_envs.step(actions)
            np.testing.assert_equal(dict(sync_envs.step(actions)), dict(batch))
            np.testing.assert_array_equal(batch.next_obs[:, :3], obs[:, 1:])
            done_steps += [t] * batch.terminated.sum()
    assert min(done_steps) > 100  # an episode spans all five lives


def test_replay_rewards_are_clipped_and_returns_are_not(train, monkeypatch):
    rewards, add_rollout = set(), ReplayBuffer.add_rollout

    def record_rewards(self, rollout):
        rewards.update(rollout.reward.flatten().tolist())
        add_rollout(self, rollout)

    monkeypatch.setattr(ReplayBuffer, "add_rollout", record_rewards)
    overrides = {"env__max_episode_steps": 150, "algo__learning_starts": 290, "algo__batch_size": 4}
    run = train(
        "dqn", "ALE/MsPacman-v5", network="auto", total_steps=300, eval__episodes=1, **overrides
    )
    assert rewards == {0, 1}
    returns = [*read_metric(run, "train/return").values()]
    assert len(returns) == 2
    assert all(score > 0 and score % 10 == 0 for score in returns)  # each pellet has reward 10
    assert rlzoo.evaluate(run)["lengths"] == [pytest.approx(150, abs=8)]


def test_options_that_change_the_score_are_rejected():
    with pytest.raises(rlzoo.InputError, match="whole-game"):
        build_env_factory("ALE/Pong-v5", kwargs={"episodic_life": True})


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [({"batch_size": 4}, "asynchronous mode"), ({"stack_num": 0}, "positive integer")],
)
def test_options_that_would_hang_or_crash_are_rejected(kwargs, message):
    with pytest.raises(rlzoo.InputError, match=message):
        build_env_factory("ALE/Pong-v5", kwargs=kwargs)


@pytest.fixture(scope="module")
def breakout():
    return build_env_factory("ALE/Breakout-v5", episodic_life=True)


def test_lost_lives_are_reported_and_restored(breakout):
    def step_to_game_over(envs):
        life_lost = []
        while not (batch := envs.step(np.zeros(1, np.int64))).terminated[0]:
            life_lost.append(bool(batch.life_lost[0]))
        return life_lost

    with closing(AtariBatchEnv(breakout, [1])) as envs:
        first_steps = [envs.step(np.zeros(1, np.int64)).life_lost[0] for _ in range(30)]
        state, later_steps = envs.save_state(), step_to_game_over(envs)
        envs.load_state(state)
        assert step_to_game_over(envs) == later_steps
    # A policy that never fires loses its five lives, of which the last one ends the game.
    assert sum(first_steps + later_steps) == 4
    assert len(later_steps) < 250
    with closing(SyncBatchEnv(breakout, [1])) as envs:
        assert step_to_game_over(envs) == first_steps + later_steps


def test_evaluation_game_without_progress_is_truncated(breakout, monkeypatch):
    monkeypatch.setattr(atari, "MAX_IDLE_STEPS", 5)
    with closing(breakout.make()) as game:
        game.reset(seed=0)
        assert [game.step(0)[3] for _ in range(5)] == [False] * 4 + [True]


def test_preset_ends_learner_episodes_at_lost_lives_and_logs_whole_games(train, monkeypatch):
    import ale_py.vector_env

    thread_counts, build = [], ale_py.vector_env.AtariVectorEnv

    def record_threads(**options):
        thread_counts.append(options["num_threads"])
        return build(**options)

    monkeypatch.setattr(ale_py.vector_env, "AtariVectorEnv", record_threads)
    options = {"preset": "dqn/atari", "network": "auto", "network.features": 4, "compile": False}
    options |= {"total_steps": 600, "algo.learning_starts": 599, "env.num_envs": 2, "log.every": 1}
    run = train("dqn", "ALE/Breakout-v5", eval__episodes=1, **options)
    state = CheckpointSection(run.get_checkpoint_path("latest"), "state")
    num_games = max(read_metric(run, "train/episodes").values())
    assert state["algorithm/replay/fields/terminated"].sum() >= 5 * num_games > 0
    assert min(read_metric(run, "train/length").values()) > 100
    assert set(thread_counts) == {1}
