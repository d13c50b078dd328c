"""Corrupt or hand-edited files, and unusual directory names, give a short error or just work."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from support import RLZOO_COMMAND, read_metric, run_command

import rlzoo

NESTED_ALIASES = "a0: &a0 [x, x]\n" + "".join(
    f"a{level + 1}: &a{level + 1} [{f'*a{level}, ' * 9}]\n" for level in range(12)
)


@pytest.fixture(scope="module")
def template_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("template") / "run"


@pytest.fixture
def run(train, template_directory):
    if not template_directory.exists():
        train("q_learning", "FrozenLake-v1", total_steps=64, run_dir=template_directory)
    return rlzoo.Run(shutil.copytree(template_directory, Path("run").absolute()))


def extend_run(run):
    return rlzoo.resume(run, total_steps=4096, quiet=True)


@pytest.mark.parametrize(
    ("suffix", "cause"),
    [
        ("\0\0\0", "control characters"),
        ("seed: [1", "expected ',' or ']'"),
        ("seed: abc", "seed is 'abc'"),
        ("env: 3", "env is 3"),
        ("eval: {}", "it has no eval.every"),
        ("logger: {a: 1}", "logger is"),
        ("algo: {_target_: [1]}", "_target_ is"),
        ("algo_name: {}", "algo_name is"),
        ("extended_from: 3", "extended_from is"),
        ("x: 2027-13-45", "month"),
        ("x: &x [*x]", "contains itself"),
        ("x: " + "[" * 60 + "]" * 60, "nested over 50"),
        (NESTED_ALIASES, "aliases expand"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_corrupt_config_is_rejected_with_its_cause(run, suffix, cause):
    with (run.dir / "config.yaml").open("a") as file:
        file.write(suffix)
    for command in extend_run, rlzoo.evaluate, rlzoo.record:
        with pytest.raises(rlzoo.InputError, match=r"config\.yaml is missing or corrupt") as error:
            command(run)
        assert cause in str(error.value)
    assert rlzoo.load(run).act(0) in range(4)


@pytest.mark.parametrize(
    "content",
    [b"", b"\xff\0", b"[]", b"[" * 10**5, b'{"status": "finished", "steps": "64"}'],
    ids=len,
)
def test_corrupt_result_is_rejected_and_resume_rewrites_it(run, content):
    expected = run.result["eval_return_mean"]
    (run.dir / "result.json").write_bytes(content)
    with pytest.raises(rlzoo.InputError, match=r"result\.json is missing or corrupt"):
        _ = run.result
    assert rlzoo.evaluate(run)["eval_return_mean"] == expected
    assert rlzoo.resume(run, quiet=True).result["eval_return_mean"] == expected


@pytest.mark.parametrize(
    "content",
    [b"\xff\xfe\0", b"step;x\n1;2\n", b"step,x\n1,2,3\n", b'step,x\n1,"2\n2,3\n', b"step\n?\n"],
)
def test_corrupt_metrics_are_rejected(run, content):
    (run.dir / "metrics.csv").write_bytes(content)
    with pytest.raises(rlzoo.InputError, match=r"metrics\.csv is corrupt"):
        extend_run(run)


def test_files_saved_by_a_windows_editor_are_read_completely(run):
    config, updates = run.config, read_metric(run, "train/updates")
    for name in "config.yaml", "result.json", "metrics.csv":
        text = (run.dir / name).read_text().replace("max_steps: 10000", "max_steps: 1e4")
        (run.dir / name).write_text(text.rstrip(), encoding="utf-8-sig", newline="\r\n")
    assert run.config == config
    assert updates.items() <= read_metric(extend_run(run), "train/updates").items()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems require Unicode names")
def test_directory_name_that_is_not_utf8(train, caplog, monkeypatch):
    name = os.fsdecode(b"caf\xe9")
    run = train("q_learning", "FrozenLake-v1", total_steps=64, run_dir=name)
    assert run.config["run_dir"] == name
    monkeypatch.setenv("PYTHONIOENCODING", "utf-8:strict")
    process = run_command(RLZOO_COMMAND, "train", f"resume={name}", "total_steps=4096")
    assert (process.returncode, run.finished_steps) == (0, 4096), process.stderr
    assert "disabled" not in process.stderr + caplog.text
    assert rlzoo.evaluate(run)["eval_return_mean"] == run.result["eval_return_mean"]
