"""The built-in callbacks, with a fake algorithm that takes 10 steps per iteration."""

import pytest
from trainer_support import CallAtStep, build_trainer, get_checkpoint_steps

from rlzoo.checkpoint.file import CheckpointSection
from rlzoo.training.callbacks import BestCheckpoint, PeriodicEvaluation
from rlzoo.training.evaluation import EvaluationResult


def record_return_at_step(step, episode_return):
    result = EvaluationResult([episode_return], [1], 0)
    return CallAtStep(step, lambda trainer: trainer.record_evaluation(result))


@pytest.mark.parametrize(("eval_every", "steps"), [(0, [50]), (15, [20, 30, 50]), (25, [30, 50])])
def test_evaluation_runs_at_interval_and_at_end(eval_every, steps):
    trainer, logger = build_trainer([PeriodicEvaluation()], eval_every=eval_every)
    trainer.train()
    assert list(logger.rows) == steps
    expected = {"eval/return_mean": 3, "eval/return_std": 0, "eval/length": 1, "eval/artifact": 7}
    assert all(expected.items() <= row.items() for row in logger.rows.values())
    assert logger.images == [(step, "plot", b"image") for step in steps]
    assert (trainer.run.dir / "plot.png").read_bytes() == b"image"
    assert (trainer.run.result["eval_return_mean"], trainer.run.result["eval_episodes"]) == (3, 2)


def test_resume_after_final_checkpoint_evaluates_without_logging_again():
    build_trainer([PeriodicEvaluation()])[0].train()
    trainer, logger = build_trainer([PeriodicEvaluation()])
    trainer.train()
    assert (logger.rows, logger.images, trainer.algorithm.progress_values) == ({}, [], [])
    assert trainer.run.result["eval_return_mean"] == 3


@pytest.mark.parametrize(
    ("returns", "best_step"),
    [([-3, -1, -2], 20), ([2, 2, 1], 20), ([0, -1, -2], 10), ([1, 2, 3], 30)],
    ids=["negative", "tie", "zero_first", "last"],
)
def test_best_checkpoint_holds_latest_policy_with_highest_return(returns, best_step):
    evaluations = map(record_return_at_step, (10, 20, 30), returns)
    trainer, _ = build_trainer([*evaluations, BestCheckpoint()], total_steps=30)
    trainer.train()
    best = CheckpointSection(trainer.run.get_checkpoint_path("best"), "policy")
    assert (best.steps, best["weights"].tolist()) == (best_step, [best_step / 10])


def test_best_return_persists_across_resume():
    build_trainer([record_return_at_step(10, 2), BestCheckpoint()], total_steps=20)[0].train()
    trainer, _ = build_trainer([record_return_at_step(30, 1), BestCheckpoint()], total_steps=30)
    trainer.train()
    assert get_checkpoint_steps(trainer.run) == {"best": 10, "previous": 20, "latest": 30}
