"""No command overwrites a file that it did not write, or writes through a run's symlink."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

import rlzoo
from rlzoo.experiment.sweep import run_jobs
from rlzoo.experiment.tuning import tune_hyperparameters
from rlzoo.outputs import write_output_directory, write_output_file

CONTENTS = {"summary.csv": b"first", "figures/1.png": b"first"}


@pytest.fixture
def user_file():
    Path("private").mkdir()
    (path := Path("private/notes.txt").absolute()).write_text("notes")
    yield path
    assert (path.read_text(), list(path.parent.iterdir())) == ("notes", [path])


def test_repeated_command_replaces_and_deletes_only_its_own_files():
    write_output_directory(out := Path("out"), "report", CONTENTS)
    (out / "figures" / "user.png").touch()
    write_output_directory(out, "report", {"summary.csv": b"second", "figures/2.png": b""})
    assert (out / "summary.csv").read_bytes() == b"second"
    assert {path.name for path in (out / "figures").iterdir()} == {"2.png", "user.png"}
    with pytest.raises(rlzoo.InputError, match=r"summary\.csv is not from an earlier backtest"):
        write_output_directory(out, "backtest", {"summary.csv": b"third"})
    (out / "summary.csv").write_text("edited")
    with pytest.raises(rlzoo.InputError, match="has been edited"):
        write_output_directory(out, "report", CONTENTS)
    assert not (out / "figures" / "1.png").exists()


@pytest.mark.parametrize("name", ["summary.csv", "figures"])
def test_symlink_in_output_directory_is_rejected(user_file, name):
    (out := Path("out")).mkdir()
    (out / name).symlink_to(user_file.parent if name == "figures" else user_file)
    with pytest.raises(rlzoo.InputError, match=name):
        write_output_directory(out, "report", CONTENTS, legacy_names=CONTENTS)


def test_manifest_cannot_name_a_file_outside_its_directory(user_file):
    write_output_directory(out := Path("out"), "report", {"summary.csv": b"notes"})
    manifest = json.loads((path := out / ".rlzoo_report.json").read_text())
    path.write_text(json.dumps(manifest | {"../private/notes.txt": manifest["summary.csv"]}))
    write_output_directory(out, "report", CONTENTS)


def test_backtest_keeps_user_trades_and_rejects_symlinked_default_directory(train, user_file):
    dates = np.datetime64("2020-01-01") + np.arange(400)
    rows = [f"{date},{100 + index % 7}" for index, date in enumerate(dates)]
    Path("prices.csv").write_text("\n".join(["date,close", *rows]))
    run = train(env="rlzoo/Trading-v0", total_steps=128, env__kwargs={"data": "prices.csv"})
    Path("trades.csv").write_text("user trades")
    with pytest.raises(rlzoo.InputError, match=r"trades\.csv is not from an earlier backtest"):
        rlzoo.backtest(run, ".")
    assert (Path("trades.csv").read_text(), Path("summary.csv").exists()) == ("user trades", False)
    (run.dir / "backtest_test").symlink_to(user_file.parent)
    with pytest.raises(rlzoo.InputError, match="symlink in the run directory"):
        rlzoo.backtest(run)
    rlzoo.backtest(run, "out")
    Path("out/.rlzoo_backtest.json").unlink()  # as release 0.1 left it
    rlzoo.backtest(run, "out", split="validation")


def test_export_replaces_only_an_earlier_export(train):
    run = train(total_steps=128)
    Path("policy.onnx").write_text("user model")
    with pytest.raises(rlzoo.InputError, match=r"policy\.onnx is not from an earlier"):
        rlzoo.export(run)
    assert Path("policy.onnx").read_text() == "user model"
    onnx.checker.check_model(model := onnx.load(rlzoo.export(run, "own.onnx")))
    assert model.producer_name == "rlzoo"
    with write_output_file(Path("own.onnx"), ".onnx"):
        pass


def test_signed_gif_is_valid_and_can_be_replaced():
    frames = [Image.new("L", (4, 4), shade) for shade in (0, 255)]
    for _ in range(2):
        with write_output_file(Path("agent.gif"), ".gif") as path:
            frames[0].save(path, "GIF", save_all=True, append_images=frames[1:])
    with Image.open("agent.gif") as image:
        assert image.n_frames == 2


def test_resume_rejects_each_symlink_that_it_would_write_through(train, user_file):
    run = train("q_learning", "FrozenLake-v1", total_steps=64)
    names = ["metrics.csv", ".lock", "values.png", "events.out.tfevents.1.rlzoo", "finished"]
    for name in *names, "checkpoints", "checkpoints/best.safetensors", "wandb":
        if (path := run.dir / name).exists():
            path.rename("original")
        path.symlink_to(user_file if "." in name else user_file.parent)
        with pytest.raises(rlzoo.InputError, match=f"{name} is a symlink"):
            rlzoo.resume(run, total_steps=4096, quiet=True)
        path.unlink()
        if Path("original").exists():
            Path("original").rename(path)


@pytest.mark.parametrize("name", ["multirun.yaml", ".sweep"])
def test_sweep_rejects_symlinks(user_file, name):
    Path("sweep").mkdir()
    Path("sweep", name).symlink_to(user_file.parent if name == ".sweep" else user_file)
    with pytest.raises(rlzoo.InputError, match="is a symlink"):
        run_jobs(Path("sweep"), pytest.fail)


def test_sweep_and_search_reject_user_files_with_their_file_names():
    for name in "multirun.yaml", "study.db":
        Path(name).write_text("notes")
    with pytest.raises(rlzoo.InputError, match=r"did not write .*multirun\.yaml"):
        run_jobs(Path(), pytest.fail)
    arguments = ["algo=q_learning", "env=FrozenLake-v1"]
    with pytest.raises(rlzoo.InputError, match=r"did not write study\.db"):
        tune_hyperparameters(arguments, pytest.fail, 1, 1, 1, directory=Path())
    assert Path("multirun.yaml").read_text() == Path("study.db").read_text() == "notes"
