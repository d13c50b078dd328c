"""Format-1 runs, sweeps and studies, as written by the release. See fixtures/generate.py."""

import json
import os
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
import yaml
from support import CLASSICAL_ALGOS, DEEP_ALGOS, RLZOO_COMMAND, load_parameters, run_command

import rlzoo
from rlzoo.checkpoint import migrations
from rlzoo.checkpoint.file import CheckpointSection
from rlzoo.experiment.sweep_directory import SweepDirectory

FIXTURES = Path(__file__).parent / "fixtures"
ARCHIVE = FIXTURES / "format_1.tar.xz"
INTERRUPTED = FIXTURES / "format_1_interrupted"
with tarfile.open(ARCHIVE) as archive:
    RUN_NAMES = sorted(Path(x).stem for x in archive.getnames() if x.endswith(".npz"))
SHARED_ARGUMENTS = ["preset=none", "total_steps=64", "eval.episodes=2", "compile=false"]


@pytest.fixture(scope="session")
def extracted(tmp_path_factory):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(directory := tmp_path_factory.mktemp("format_1"), filter="data")
    return directory


@pytest.fixture
def copy_fixture(extracted, monkeypatch):
    monkeypatch.syspath_prepend(FIXTURES)
    return lambda name: shutil.copytree(extracted / name, Path(name).absolute())


def read_files(directory, pattern="*"):
    return {path: path.read_bytes() for path in directory.rglob(pattern) if path.is_file()}


def resume(run):
    """Format 1 saved a user's env as an action log, which is replayed only on request."""
    is_user_env = rlzoo.Run(getattr(run, "dir", run)).config["env"]["id"].startswith("fixture_code")
    overrides = {"env.resume": "replay"} if is_user_env else {}
    return rlzoo.resume(run, overrides, total_steps=320, allow_code=True, quiet=True)


def assert_expected_parameters(run, expected):
    for name, array in rlzoo.load(run, allow_code=True).state_dict().items():
        np.testing.assert_allclose(array, expected[name], rtol=1e-4, atol=1e-4, err_msg=name)


def test_archive_has_a_run_of_every_released_algorithm():
    assert len(set(DEEP_ALGOS + CLASSICAL_ALGOS) & set(RUN_NAMES)) == 27


@pytest.mark.parametrize("name", RUN_NAMES)
def test_run_evaluates_unmodified_and_resumes_as_in_the_release(name, copy_fixture, extracted):
    run, expected = copy_fixture(f"runs/{name}"), np.load(extracted / "expected" / f"{name}.npz")
    files = read_files(run)
    returns = rlzoo.evaluate(run, allow_code=True)["returns"]
    np.testing.assert_allclose(returns, expected["returns"], rtol=1e-4)
    assert read_files(run) == files
    assert_expected_parameters(resume(run), expected)


@pytest.mark.parametrize("name", RUN_NAMES)
def test_every_stored_value_is_in_the_restored_state(name, copy_fixture, monkeypatch):
    """The interrupt makes the run save in the current format before it trains any further."""
    run = rlzoo.Run(copy_fixture(f"runs/{name}"))
    old_section = CheckpointSection(run.dir / "checkpoints" / "latest.safetensors", "state")
    old = dict(old_section)
    monkeypatch.setattr("rlzoo.training.signals.StopRequest.raise_if_requested", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        resume(run)
    new = CheckpointSection(run.dir / "checkpoints" / "latest.safetensors", "state")
    assert new.version == 2

    def to_comparable(value):
        return value.tobytes() if isinstance(value, np.ndarray) else json.dumps(value)

    restored = set(map(to_comparable, new.values()))
    restored |= {json.dumps(x[0]) for x in new.values() if isinstance(x, list) and len(x) == 1}
    missing = {
        key
        for key, value in old.items()
        if to_comparable(value) not in restored
        and not migrations.is_obsolete_key(key, old_section)
        and not key.endswith("_seconds")
    }
    # These two are JSON that names classes and nested arrays.
    assert missing <= {"#settings", "algorithm.bias_optimizer"}


def raise_interrupt(_):
    raise rlzoo.errors.Interrupted(2)


@pytest.mark.parametrize("name", sorted(path.name for path in INTERRUPTED.glob("*/")))
def test_interrupted_run_without_later_config_keys_resumes(name):
    """expected.json holds the parameters of the same runs without the interruption."""
    run = shutil.copytree(INTERRUPTED / name, Path(name).absolute())
    expected = json.loads((INTERRUPTED / "expected.json").read_text())[name]
    np.testing.assert_allclose(load_parameters(rlzoo.resume(run, quiet=True)), expected, atol=1e-4)


def test_cnn_without_pad_edges_is_not_padded():
    config = {
        "algo": {},
        "env": {},
        "network": {"_target_": "rlzoo.networks.torsos.CNN"},
        "logger": {},
    }
    spec = {"target": "", "options": {}, "torso": {"target": "cnn", "options": {}}}
    assert migrations.migrate_config(config, 1)["network"] == {
        "_target_": "cnn",
        "pad_edges": False,
    }
    assert migrations.migrate_policy_spec(spec, 1)["torso"]["options"] == {"pad_edges": False}


@pytest.mark.parametrize("name", ["ppo", "image_dqn", "sac"])
def test_run_exports_unmodified(name, copy_fixture):
    run = rlzoo.Run(copy_fixture(f"runs/{name}"))
    files = read_files(run.dir)
    assert rlzoo.export(run, "policy.onnx", best=True).stat().st_size > 1000
    assert read_files(run.dir) == files


def test_report_groups_old_runs_with_new_ones(copy_fixture):
    sweep = copy_fixture("sweep")
    files = read_files(sweep)
    overrides = {"preset": "none", "total_steps": 64, "eval.episodes": 2, "compile": False}
    overrides |= {"logger": "none", "seed": 2, "run_dir": "new"}
    rlzoo.train("trpo", "FrozenLake-v1", overrides, quiet=True)
    rlzoo.report(sweep, "new")
    summary = Path("report/summary.md").read_text()
    assert [line.count("| 3 |") for line in summary.splitlines() if "| trpo" in line][:1] == [1]
    assert read_files(sweep) == files


@pytest.mark.parametrize("replace_count", range(8))
def test_kill_at_any_rename_during_the_upgrade_loses_nothing(
    replace_count, copy_fixture, extracted, monkeypatch
):
    run, calls, replace = copy_fixture("runs/per_dqn"), iter(range(replace_count)), os.replace

    def replace_until_killed(*arguments):
        if next(calls, None) is None:
            raise SystemExit
        replace(*arguments)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(os, "replace", replace_until_killed)
        resume(run)
    assert_expected_parameters(resume(run), np.load(extracted / "expected" / "per_dqn.npz"))


def test_repeated_sweep_trains_nothing(copy_fixture):
    sweep = copy_fixture("sweep")
    files = read_files(sweep, "*.safetensors")
    arguments = ["-m", "algo=trpo,q_learning", "env=FrozenLake-v1", "seed=0,1", "logger=none"]
    process = run_command(
        RLZOO_COMMAND, "train", *arguments, *SHARED_ARGUMENTS, "hydra.sweep.dir=sweep"
    )
    assert process.stdout.count("skipped") == 4, process.stderr
    assert read_files(sweep, "*.safetensors") == files


def test_repeated_study_trains_nothing(copy_fixture):
    study = copy_fixture("tune")
    files = read_files(study, "*.safetensors") | read_files(study, "tuned*.yaml")
    arguments = ["algo=a2c", "network.hidden=[4]", "logger=none", *SHARED_ARGUMENTS]
    options = ["--trials=2", "--seeds=1", "--confirm=1", "--out=tune", "--jobs=1"]
    process = run_command(RLZOO_COMMAND, "tune", *arguments, *options)
    assert "Confirmed" in process.stdout, process.stderr
    assert read_files(study, "*.safetensors") | read_files(study, "tuned*.yaml") == files


def test_newer_config_format_is_rejected(copy_fixture):
    path = copy_fixture("runs/ppo") / "config.yaml"
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | {"format": 99}))
    with pytest.raises(rlzoo.InputError, match=r"has format 99.*Upgrade rlzoo"):
        rlzoo.evaluate(path.parent)


def test_sweep_job_matches_a_run_from_before_its_preset_set_episodic_life(copy_fixture):
    sweep = SweepDirectory(copy_fixture("sweep"))
    config = rlzoo.Run(next(sweep.path.glob("trpo*"))).config
    config["env"]["episodic_life"] = True
    assert sweep.has_only_format_1_protocol(config)
    assert not sweep.has_only_format_1_protocol(config | {"seed": 9})
