"""The arguments and terminal output of every command except `train`, which Hydra parses.

Handlers import slow modules (Hydra, matplotlib) when called, so that `rlzoo --help` stays fast.
"""

import argparse
import json
import math
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import rlzoo
from rlzoo.experiment import operations
from rlzoo.experiment.run_summary import format_command
from rlzoo.training.evaluation import EvaluationResult

EXAMPLES = (Path(__file__).parent / "help" / "examples.txt").read_text()


def run_command(arguments: list[str]) -> None:
    """Parse `arguments`, which start with the name of a command, and call its handler."""
    parser = _build_parser()
    namespace, remainder = parser.parse_known_args(arguments or ["--help"])
    options = vars(namespace)
    if remainder and ("overrides" not in options or any(x.startswith("-") for x in remainder)):
        parser.error(f"unrecognized arguments: {' '.join(remainder)}")
    options.get("overrides", []).extend(remainder)  # overrides may be on both sides of a flag
    options.pop("handler")(**options)


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("rlzoo", description=rlzoo.__doc__, epilog=EXAMPLES)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("--version", action="version", version=f"rlzoo {rlzoo.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser("train", help="train an agent, or run a sweep with -m")

    def add_command(name: str, handler: Any, summary: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary, description=summary)
        command.set_defaults(handler=handler)
        return command

    tune = add_command("tune", _run_tune, "tune hyperparameters, and confirm them on fresh seeds")
    tune.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="fixed, as for train")
    tune.add_argument("--trials", type=_parse_count, default=30, help="in total; default: 30")
    tune.add_argument("--seeds", type=_parse_count, default=3, help="per trial; default: 3")
    tune.add_argument("--confirm", type=_parse_count, default=5, help="fresh seeds; default: 5")
    tune.add_argument("--jobs", type=_parse_count, help="concurrent runs; default: fill the cores")
    tune.add_argument("--space", type=Path, help="a YAML file that replaces the built-in space")
    tune.add_argument("--out", type=Path, help="resumed if present; default: runs/tune_ALGO_ENV")

    report = add_command("report", _run_report, "compare runs in an HTML page of tables and plots")
    report.add_argument("paths", nargs="+", type=Path, metavar="DIR", help="searched for runs")
    report.add_argument("--out", type=Path, default="report", help="default: report")

    evaluate = add_command("evaluate", _run_evaluate, "score a run's policy on the Gymnasium env")
    evaluate.add_argument("--episodes", type=int, help="default: the run's eval.episodes")
    evaluate.add_argument("--seed", type=int, help="seeds the episodes; default: the run's seed")
    evaluate.add_argument("--json", action="store_true", dest="as_json", help="print JSON")

    record = add_command("record", _run_record, "record a video of one episode, as a GIF or MP4")
    record.add_argument("--out", type=Path, default="agent.gif", help="default: agent.gif")
    record.add_argument("--seed", type=int, default=0, help="seeds the episode; default: 0")
    record.add_argument("--steps", type=int, default=1000, help="the maximum; default: 1000")

    export = add_command("export", _run_export, "write a deep policy as one ONNX file")
    export.add_argument("--out", type=Path, default="policy.onnx", help="default: policy.onnx")

    backtest = add_command("backtest", _run_backtest, "compare a trading policy with buy-and-hold")
    backtest.add_argument("--split", default="test", help="test (default), validation or all")
    backtest.add_argument("--data", help="the run's price file, if it has moved")
    backtest.add_argument("--out", type=Path, help="default: a subdirectory of the run")

    add_command("list", _run_list, "show the algorithms, their supported spaces, and the presets")

    for command in evaluate, record:
        command.add_argument("--env", help="another env with the same spaces")
    for command in evaluate, record, export, backtest:
        command.add_argument("run", type=Path, help="the run directory")
        command.add_argument("--best", action="store_true", help="use the best checkpoint")
        command.add_argument("--allow-code", action="store_true", help="import the run's modules")
    return parser


def _parse_count(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a positive integer, got {text}")
    return int(text)


def _run_tune(overrides: list[str], trials: int, seeds: int, confirm: int, **options: Any) -> None:
    from rlzoo.experiment.tuning import format_overrides, tune_hyperparameters

    def print_trial(number: int, score: float, candidate: Mapping[str, Any]) -> None:
        score_text = f"{score:.4g}" if score != -math.inf else "diverged"
        score_text = "failed" if math.isnan(score) else score_text
        print(f"[{number}/{trials}] {score_text}: {format_overrides(candidate)}", flush=True)

    jobs, space, out = options["jobs"], options["space"], options["out"]
    result = tune_hyperparameters(overrides, print_trial, trials, seeds, confirm, jobs, space, out)
    best, tuned, untuned = result.best_overrides, result.tuned_score, result.untuned_score
    print(f"Best:      {format_overrides(best)}, with {result.search_score:.4g} in the search")
    print(f"Confirmed: {tuned:.4g} on {confirm} fresh seeds, against {untuned:.4g} untuned")
    if not tuned > untuned:  # NaN if a run crashed
        print("           Tuning did not improve the score. Increase --seeds or --trials.")
    print(f"Compare:   {format_command('rlzoo', 'report', result.directory / 'confirmation')}")
    command = format_command("rlzoo", "train", "--config-dir", result.directory, "experiment=tuned")
    print(f"Train:     {command}")


def _run_report(paths: list[Path], out: Path) -> None:
    from rlzoo.analysis.report import write_report

    for directory, reason in write_report(paths, out).excluded_runs:
        print(f"Left out {directory}:", *reason.splitlines()[:1], file=sys.stderr)
    print((out / "summary.md").read_text(encoding="utf-8"), f"Page: {out / 'index.html'}", sep="\n")


def _run_evaluate(as_json: bool, **options: Any) -> None:
    result = operations.evaluate_run(**options)
    line = f"Score: {EvaluationResult(result['returns'], result['lengths'], result['eval_capped'])}"
    if interval := result["eval_return_ci95"]:
        line += f"; 95% interval of the mean {interval[0]:.4g} to {interval[1]:.4g}"
    elif result["eval_episodes"] > 1:
        line += "; no interval, because all episodes tie"
    print(json.dumps(result) if as_json else line)


def _run_record(**options: Any) -> None:
    print(f"Wrote {operations.record_video(**options)}")


def _run_export(**options: Any) -> None:
    path = operations.export_policy(**options)
    from rlzoo.policy.export_metadata import describe_model

    print(f"Wrote {path}", describe_model(path), sep="\n")


def _run_backtest(**options: Any) -> None:
    result = operations.backtest_run(**options)
    print(result, f"Chart and trades: {result.dir}", sep="\n")


def _run_list() -> None:
    from rlzoo.cli.listing import print_algorithms

    print_algorithms()
