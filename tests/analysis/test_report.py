"""How a report groups runs, and the files that it writes."""

import csv
import html.parser
import itertools
import json
import os
import shutil
from pathlib import Path

import gymnasium as gym
import pytest
import yaml
from support import RLZOO_COMMAND, run_command

import rlzoo

RUN_NUMBERS = itertools.count()


def write_fake_run(score, seed, algo="ppo", env="Env-v0", status="finished", kwargs=None, lr=1):
    directory = Path("runs", f"run{next(RUN_NUMBERS):04}")
    directory.mkdir(parents=True)
    config = {"algo_name": algo, "seed": seed, "run_dir": str(directory), "algo": {"lr": lr}}
    config |= {"env": {"id": env, "kwargs": kwargs or {}}, "logger": {}}
    result = {"status": status, "eval_return_mean": score, "steps": 20, "train_seconds": 2}
    metrics = f"step,time/train_seconds,train/return\n10,1,0\n20,2,{score}\n"
    (directory / "config.yaml").write_text(yaml.safe_dump(config))
    (directory / "result.json").write_text(json.dumps(result | {"error": "ZeroDivisionError"}))
    (directory / "metrics.csv").write_text(metrics)
    return directory


def generate_summary_rows():
    """Write a report on `runs`, and return the rows of summary.csv by (env, method)."""
    with (rlzoo.report("runs").dir / "summary.csv").open(newline="") as file:
        return {(row["env"], row["method"]): row for row in csv.DictReader(file)}


def test_groups_separate_configs_and_exclude_duplicate_seeds_and_unfinished_runs():
    for score, seed in (1, 0), (3, 1), (100, 1):
        write_fake_run(score, seed)
    write_fake_run(7, 0, lr=0.5)
    write_fake_run(9, 0, algo="dqn")
    write_fake_run(50, 2, status="failed")
    write_fake_run(50, 3, status="running")
    (write_fake_run(50, 4) / "result.json").write_text("{")
    (write_fake_run(50, 5) / "config.yaml").write_text("[")

    rows = generate_summary_rows().values()
    expected = [("dqn", "1", "9.0"), ("ppo lr=0.5", "1", "7.0"), ("ppo lr=1", "2", "2.0")]
    assert [(row["method"], row["n"], row["mean"]) for row in rows] == expected
    assert [row["mean_ci95_low"][:6] for row in rows] == ["", "", "-10.70"]

    reasons = [run.reason for run in rlzoo.report(["runs", "runs/../runs"]).excluded_runs]
    first_words = [reason.split()[0] for reason in reasons]
    assert first_words[:4] == ["repeats", "failed:", "unfinished:", "unfinished:"]
    assert len(reasons) == 5
    page = Path("report/index.html").read_text()
    assert "ZeroDivisionError" in page
    assert "repeats seed 1" in page


def test_report_tabulates_every_setting_that_differs():
    write_fake_run(2, 0, "rnd", lr=0.5)
    write_fake_run(1, 0, "ppo")
    rlzoo.report("runs")
    assert "| setting | rnd | ppo |\n|---|---|---|\n| algo.lr | 0.5 | 1 |\n" in (
        Path("report/summary.md").read_text()
    )
    assert "<td>algo.lr</td><td>0.5</td><td>1</td>" in Path("report/index.html").read_text()


def test_report_lists_corrupt_runs_and_continues():
    contents = b"", b"\xff\x00", b"[1]"
    names = "metrics.csv", "config.yaml", "result.json"
    for seed, (name, content) in enumerate(itertools.product(names, contents)):
        (write_fake_run(seed, seed) / name).write_bytes(content)
    write_fake_run(3, 10).rename(os.fsdecode(b"runs/valid\xff"))
    write_fake_run(3, 11, status="failed").rename(os.fsdecode(b"runs/failed\xff"))

    report = rlzoo.report("runs")
    assert report.summaries[0].group.scores.tolist() == [0, 1, 2, 3]
    listed = [f"{directory} {reason}" for directory, reason in report.excluded_runs]
    assert [sum(name in line for line in listed) for name in names] == [3, 3, 3]
    assert r"failed\udcff" in Path("report/index.html").read_text()


def test_aggregate_normalizes_scores_per_env():
    for algo, seed, score in ("a", 0, 1), ("b", 0, 0), ("c", 0, 0.5):
        write_fake_run(score, seed, algo)
    for algo, seed, score in ("a", 0, -1000), ("a", 1, 0), ("b", 0, 1000):
        write_fake_run(score, seed, algo, kwargs={"g": 2})
    write_fake_run(-1000, 0, "b", kwargs={"g": 2}, lr=7)  # adds lr to the label of b on that env
    for algo in "ab":
        write_fake_run(5, 0, algo, "Tied-v0")
    write_fake_run(1000, 0, "c", kwargs={"g": 2}, lr=3)

    rows = generate_summary_rows()
    means = {method: float(row["mean"]) for (env, method), row in rows.items() if "all" in env}
    assert means == {"a": (1 + 0.25) / 2, "b lr=1": 0.5, "c (settings vary by env)": 0.75}
    assert ("Env-v0 env.kwargs.g=2", "a") in rows


def test_envs_with_different_fingerprints_are_separate_groups(train):
    def create_factory(scale):
        return lambda: gym.wrappers.TransformReward(gym.make("FrozenLake-v1"), lambda r: scale * r)

    factories = [*map(create_factory, [1, 2, 1]), lambda: gym.make("Taxi-v4")]
    for seed, factory in enumerate(factories):
        train("sarsa", factory, seed=seed)
    rows = generate_summary_rows().values()
    assert sorted(row["n"] for row in rows if "all envs" not in row["env"]) == ["1", "1", "2"]


def test_second_report_deletes_only_figures_of_first_report():
    directory = write_fake_run(1, 0, env="Old-v0")
    rlzoo.report("runs")
    Path("report/figures/01_user.png").touch()
    shutil.rmtree(directory)
    write_fake_run(1, 0)
    rlzoo.report("runs")
    names = sorted(path.name for path in Path("report/figures").glob("*.png"))
    assert names == ["01_Env-v0.png", "01_user.png"]


def test_names_are_escaped_in_every_output_format():
    name = r'=1+1 <script>"x"</script> a|b_c $\bad{ 5% & ${oc.env:HOME}'
    write_fake_run(1, 0, algo=name, env=name)
    ((env, method),) = generate_summary_rows()
    assert env == method == f"'{name}"

    text_nodes = []

    class PageParser(html.parser.HTMLParser):
        def handle_starttag(self, tag, attributes):
            assert tag != "script"
            urls = [value for key, value in attributes if key in ("src", "href")]
            assert all(url.startswith(("data:", "#")) for url in urls)

        def handle_data(self, data):
            text_nodes.append(data)

    PageParser().feed(Path("report/index.html").read_text())
    assert text_nodes.count(name) == 3
    markdown, latex = Path("report/summary.md").read_text(), Path("report/summary.tex").read_text()
    assert r"\<script\>" in markdown
    assert r"a\|b\_c" in markdown
    assert r"a\textbar{}b\_c \$\textbackslash{}bad\{ 5\% \&" in latex
    signatures = sorted(path.read_bytes()[1:4] for path in Path("report/figures").glob("0*"))
    assert signatures == [b"PDF", b"PNG"]


def test_report_command_reads_real_runs_and_does_not_overwrite_user_files(train):
    for algo in "sarsa", "value_iteration":
        run = train(algo, "FrozenLake-v1")
    process = run_command(RLZOO_COMMAND, "report", "runs", "--out", "out")
    assert f"| value\\_iteration | 1 | {run.result['eval_return_mean']}" in process.stdout

    Path("out/index.html").write_text("user content")
    with pytest.raises(rlzoo.InputError, match="not from an earlier report"):
        rlzoo.report("runs", out="out")

    shutil.rmtree("runs")
    Path("runs").mkdir()
    with pytest.raises(rlzoo.InputError, match="no finished run"):
        rlzoo.report("runs")
    assert not Path("report").exists()
