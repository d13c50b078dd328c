"""An exported model states the spaces and the wrappers that its caller must apply."""

import json

import gymnasium as gym
import onnx

import rlzoo
from rlzoo.policy.export_metadata import describe_model

RESCALE_ACTION = {"_target_": "gymnasium.wrappers.RescaleAction", "min_action": 0, "max_action": 1}


def make_env():
    return gym.wrappers.TimeAwareObservation(gym.make("Pendulum-v1", max_episode_steps=5))


def test_metadata_lists_wrappers_of_the_config_and_of_the_env_function(train):
    run = train("ppo", make_env, env__wrappers=[RESCALE_ACTION], total_steps=1, compile=False)
    path = rlzoo.export(run)
    metadata = {entry.key: entry.value for entry in onnx.load(path).metadata_props}
    time_aware, rescale_action = json.loads(metadata["wrappers"])
    assert "TimeAwareObservation(" in time_aware
    assert rescale_action.endswith("RescaleAction(min_action=0, max_action=1)")
    assert metadata["action_space"] == "Box(0.0, 1.0, (1,), float32)"
    assert metadata["unwrapped_action_space"] == "Box(-2.0, 2.0, (1,), float32)"
    assert all(text in describe_model(path) for text in metadata.values())

    run.write_result(
        {k: x for k, x in run.result.items() if k != "env_interface"}
    )  # as in format 1
    description = describe_model(rlzoo.export(run, "old.onnx"))
    assert "RescaleAction" in description
    assert "did not record the wrappers" in description
