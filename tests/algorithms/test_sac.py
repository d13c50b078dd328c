"""SAC's temperature."""

import numpy as np
import pytest
from algorithm_support import run_iterations


def test_temperature_is_tuned_to_target_entropy(build_algorithm):
    options = {"lr": 0.02, "lr_schedule": "linear", "target_entropy": -0.5}
    algorithm = build_algorithm(
        "sac", "toy_envs:ContinuousBandit", {"total_steps": 8000}, **options
    )
    entropies = run_iterations(algorithm, 8000)["policy/entropy"]
    assert np.mean(entropies[-200:]) == pytest.approx(-0.5, abs=0.1)


def test_temperature_is_constant_without_tuning(build_algorithm):
    algorithm = build_algorithm("sac", "Pendulum-v1", tune_temperature=False, temperature=0.25)
    assert set(run_iterations(algorithm)["policy/temperature"]) == {0.25}
