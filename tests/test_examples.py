"""Runs the command in the docstring of each example, from outside the package."""

import json
import re
import shutil
from pathlib import Path

import pytest
from support import RLZOO_COMMAND, ROOT, run_command

MIN_RETURNS = {"corridor": -11, "residual": 150, "soft_q": 100}


@pytest.mark.parametrize("example", sorted(path.stem for path in ROOT.glob("examples/*.py")))
def test_example_compiles_and_learns(example):
    shutil.copytree(ROOT / "examples", ".", dirs_exist_ok=True)
    arguments = re.search(r'rlzoo (train [^"\n]*)', Path(f"{example}.py").read_text())[1].split()
    process = run_command(RLZOO_COMMAND, *arguments, "run_dir=run")
    assert (process.returncode, process.stderr) == (0, "")
    result = json.loads(Path("run/result.json").read_text())
    assert (result["mode"], result["eager_functions"]) == ("compiled", [])
    assert result["eval_return_mean"] >= MIN_RETURNS[example]
