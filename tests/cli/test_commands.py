"""The results of `rlzoo evaluate` and `rlzoo list`."""

import pytest
from support import ALL_ALGOS, RLZOO_COMMAND, run_command

import rlzoo


def test_evaluate_returns_a_confidence_interval_of_the_mean(train):
    run = train()
    result = rlzoo.evaluate(run, 100)
    half_width = 1.96 * result["eval_return_std"] / 10
    expected = [result["eval_return_mean"] - half_width, result["eval_return_mean"] + half_width]
    assert result["eval_return_ci95"] == pytest.approx(expected, abs=0.3 * half_width)
    assert rlzoo.evaluate(run, 1)["eval_return_ci95"] is None


def test_list_shows_every_algorithm_with_its_spaces_and_presets():
    space_rows, preset_rows = (
        {line.split()[0]: line for line in table.splitlines()[1:]}
        for table in run_command(RLZOO_COMMAND, "list").stdout.split("\n\n")
    )
    assert list(space_rows) == ALL_ALGOS
    assert space_rows["sarsa"].split() == ["sarsa", "finite", "discrete"]
    assert "Pendulum-v1" in preset_rows["ppo"]
