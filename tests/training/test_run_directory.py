"""The contents of a run directory, its creation and its lock."""

from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numpy as np
import pytest
import safetensors.numpy
from support import load_parameters, read_metric
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data

import rlzoo
from rlzoo.training.run_directory import create_unique_directory, lock_run_directory


@pytest.mark.parametrize(("algo", "steps"), [("ppo", 512), ("dqn", 504)])
def test_directory_holds_result_config_metrics_and_checkpoints(train, algo, steps):
    # With `auto`, the run's speed would decide whether there is a `previous` checkpoint.
    run = train(algo, total_steps=501, seed=3, checkpoint__every=0)
    result = run.result
    expected = {"status": "finished", "algo": algo, "env": "CartPole-v1", "seed": 3, "steps": steps}
    expected |= {"mode": "eager", "eager_functions": [], "gymnasium_version": gym.__version__}
    assert expected.items() <= result.items()
    assert 0 < result["train_seconds"] < result["wall_seconds"]
    assert read_metric(run, "eval/return_mean") == {steps: result["eval_return_mean"]}
    assert "${" not in (run.dir / "config.yaml").read_text()
    assert {path.stem for path in (run.dir / "checkpoints").iterdir()} == {"latest", "best"}
    file_mode = (run.dir / "metrics.csv").stat().st_mode
    assert run.get_checkpoint_path("latest").stat().st_mode == file_mode


@pytest.mark.parametrize("algo", ["ppo", "dqn"])
def test_tensorboard_events_match_csv_and_config(train, algo):
    run = train(algo, algo__lr=0.002)
    events = EventAccumulator(str(run.dir)).Reload()
    names = (run.dir / "metrics.csv").read_text().splitlines()[0].split(",")[1:]
    assert sorted(events.Tags()["scalars"]) == names
    assert {"train/return", "loss/value", "value/mean", "time/steps_per_second"} <= set(names)
    for name in names:
        scalars = {event.step: event.value for event in events.Scalars(name)}
        assert scalars == pytest.approx(read_metric(run, name), rel=1e-6)
    assert b"      lr: 0.002\n" in events.Tensors("config")[0].tensor_proto.string_val[0]
    (session,) = events.PluginTagToContent("hparams").values()
    assert parse_session_start_info_plugin_data(session).hparams["algo.lr"].number_value == 0.002


@pytest.mark.parametrize("logger", ["csv", "none"])
def test_csv_is_written_without_other_loggers(train, logger):
    run = train(logger=logger)
    assert len(read_metric(run, "loss/policy")) == 4
    assert not list(run.dir.glob("events*"))


def test_concurrent_calls_create_distinct_directories(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        directories = set(pool.map(create_unique_directory, [tmp_path] * 16, ["ALE/a:b"] * 16))
    assert len(directories) == 16
    assert directories == set(tmp_path.iterdir())


def test_existing_run_is_not_overwritten(train):
    parameters = load_parameters(train(run_dir="existing"))
    with pytest.raises(rlzoo.InputError, match="existing is not empty"):
        train(run_dir="existing", seed=1)
    np.testing.assert_array_equal(load_parameters("existing"), parameters)


def test_locked_directory_rejects_resume_and_train_until_released(train):
    run = train(total_steps=256)
    with lock_run_directory(run.dir):
        with pytest.raises(rlzoo.InputError, match="Another process"):
            rlzoo.resume(run, total_steps=512)
        with pytest.raises(rlzoo.InputError, match="Another process"):
            train(run_dir=run.dir)
    assert rlzoo.resume(run, total_steps=512).finished_steps == 512


def test_load_rejects_corrupt_or_newer_checkpoint(train):
    path = train().get_checkpoint_path("latest")
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(rlzoo.InputError, match="corrupt"):
        rlzoo.load(path)
    safetensors.numpy.save_file({}, path, {"format": "99"})
    with pytest.raises(rlzoo.InputError, match="Upgrade rlzoo"):
        rlzoo.load(path)
