"""Times rlzoo and the peer libraries in alternating runs, and prints Markdown tables.

    python -m scripts.benchmarks.run [WORKLOAD ...] [--rounds 3] [--cuda]

The first call installs the peers into .venv-peers, unless PEER_PYTHON names an interpreter that has
them. The machine must be otherwise idle.
"""

import argparse
import os
import platform
import statistics
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from scripts.benchmarks import workloads
from scripts.benchmarks.timed_runs import (
    TRAINING_ONLY,
    Measurement,
    measure_peer,
    measure_rl_zoo3,
    measure_rlzoo,
)
from scripts.benchmarks.workloads import ALL_WORKLOADS, CUDA_WORKLOADS, Workload
from scripts.peer_venv import install_peers
from scripts.processes import THREAD_COUNTS
from scripts.tables import print_header, print_row

# A secondary peer that takes more than this multiple of the fastest peer's time runs only once.
MAX_SLOWDOWN_TO_REPEAT = 2
THROUGHPUT_HEADER = ["workload", "library", "threads", "steps/s", "range"]
THROUGHPUT_HEADER += ["cold startup s", "warm startup s", "peak MB", "rlzoo speedup"]
END_TO_END_HEADER = ["workload", "cold s", "warm s", "peak MB", "score"]
END_TO_END_HEADER += ["peer", "peer s", "cold speedup"]


@dataclass
class Benchmark:
    """The measurements of one library on one workload, by thread count."""

    measure: Callable[[int, str], Measurement]  # takes a thread count and a cache directory
    thread_counts: Sequence[int]  # the one expected to be fastest comes first
    metric: str = "step_seconds"  # the field of Measurement to minimize
    reuse_cache: bool = True
    measurements: dict[int, list[Measurement]] = field(default_factory=dict)
    cache: tempfile.TemporaryDirectory = field(default_factory=tempfile.TemporaryDirectory)

    def add_measurement(self, threads: int) -> None:
        if not self.reuse_cache:
            self.cache.cleanup()
            self.cache = tempfile.TemporaryDirectory()
        self.measurements.setdefault(threads, []).append(self.measure(threads, self.cache.name))

    def select_fastest_thread_count(self) -> None:
        self.thread_counts = [min(self.measurements, key=self.get_sorted_seconds)]

    def get_sorted_seconds(self, threads: int) -> list[float]:
        return sorted(getattr(x, self.metric) for x in self.measurements[threads])

    @property
    def first_measurement(self) -> Measurement:
        """The run that started with an empty cache."""
        return next(iter(self.measurements.values()))[0]

    @property
    def threads(self) -> int:
        return self.thread_counts[0]

    @property
    def median_seconds(self) -> float:
        return statistics.median(self.get_sorted_seconds(self.threads))

    @property
    def peak_megabytes(self) -> float:
        return max(x.peak_megabytes for x in self.measurements[self.threads])


def run_interleaved(benchmarks: dict[str, Benchmark], workload: Workload, rounds: int) -> None:
    """Measure each benchmark at each thread count, then repeat the fastest up to `rounds` runs."""
    for benchmark in benchmarks.values():
        benchmark.add_measurement(benchmark.threads)
    peers = [name for name in workload.all_peers if name not in ALL_WORKLOADS]
    fastest_peer_seconds = min((benchmarks[name].median_seconds for name in peers), default=0)
    repeated = [
        benchmark
        for name, benchmark in benchmarks.items()
        if name not in workload.secondary_peers
        or benchmark.median_seconds <= MAX_SLOWDOWN_TO_REPEAT * fastest_peer_seconds
    ]
    for benchmark in repeated:
        for threads in benchmark.thread_counts[1:]:
            benchmark.add_measurement(threads)
    for benchmark in benchmarks.values():
        benchmark.select_fastest_thread_count()
    for benchmark in repeated * (rounds - 1):
        benchmark.add_measurement(benchmark.threads)


def build_throughput_benchmark(library: str, workload_name: str) -> Benchmark:
    """`library` is "rlzoo", a peer, or the name of another workload for rlzoo to run."""
    config = ALL_WORKLOADS[library if library in ALL_WORKLOADS else workload_name].config
    is_large = config.get("network") == "cnn" or config.get("network.hidden", [0])[0] >= 256

    def measure(threads: int, cache_directory: str) -> Measurement:
        if library != "rlzoo" and library not in ALL_WORKLOADS:
            return measure_peer(library, workload_name, threads, cache_directory)
        # Some workloads are too short for compile=auto to compile, as it would a full-length run.
        execution = {"threads": threads, "compile": True}
        overrides = {"device": "cpu"} | config | TRAINING_ONLY | execution
        return measure_rlzoo(overrides, cache_directory)

    is_cuda = workload_name in CUDA_WORKLOADS
    return Benchmark(measure, [1] if is_cuda else sorted(THREAD_COUNTS, reverse=is_large))


def report_throughput(name: str, workload: Workload, rounds: int) -> None:
    benchmarks = {x: build_throughput_benchmark(x, name) for x in ("rlzoo", *workload.all_peers)}
    run_interleaved(benchmarks, workload, rounds)
    for library, benchmark in benchmarks.items():
        speedup = benchmark.median_seconds / benchmarks["rlzoo"].median_seconds
        seconds = benchmark.get_sorted_seconds(benchmark.threads)
        warm_runs = benchmark.measurements[benchmark.threads][1:]
        print_row(
            name if library == "rlzoo" else "",
            library,
            benchmark.threads,
            format_rate(benchmark.median_seconds),
            f"{format_rate(seconds[-1])} to {format_rate(seconds[0])}" if warm_runs else "one run",
            f"{benchmark.first_measurement.startup_seconds:.1f}",
            f"{statistics.median(x.startup_seconds for x in warm_runs):.1f}" if warm_runs else "",
            f"{benchmark.peak_megabytes:,.0f}",
            "" if library == "rlzoo" else f"{speedup:.2f}x",
        )


def report_end_to_end(name: str, workload: Workload, rounds: int) -> None:
    """Compare the wall time of complete commands. rlzoo chooses its own thread count."""
    (peer,), config = workload.peers, workload.config

    def measure_rlzoo_command(_: int, cache_directory: str) -> Measurement:
        overrides = config if peer == "rl_zoo3" else config | TRAINING_ONLY
        return measure_rlzoo(overrides, cache_directory)

    def measure_peer_command(threads: int, cache_directory: str) -> Measurement:
        if peer == "rl_zoo3":
            return measure_rl_zoo3(config["algo"], config["env"], threads)
        return measure_peer(peer, name, threads, cache_directory)

    cold = Benchmark(measure_rlzoo_command, [1], "wall_seconds", reuse_cache=False)
    warm = Benchmark(measure_rlzoo_command, [1], "wall_seconds")
    baseline = Benchmark(measure_peer_command, THREAD_COUNTS, "wall_seconds", reuse_cache=False)
    measure_rlzoo_command(1, warm.cache.name)  # fills the cache
    run_interleaved({"cold": cold, "warm": warm, peer: baseline}, workload, rounds)
    print_row(
        name,
        f"{cold.median_seconds:.1f}",
        f"{warm.median_seconds:.1f}",
        f"{cold.peak_megabytes:,.0f}",
        f"{cold.first_measurement.score:.1f}",
        peer,
        f"{baseline.median_seconds:.1f}",
        f"{baseline.median_seconds / cold.median_seconds:.2f}x",
    )


def format_rate(step_seconds: float) -> str:
    """Return the steps per second, with a decimal if there are fewer than 100."""
    return f"{1 / step_seconds:,.{0 if step_seconds <= 0.01 else 1}f}"


def main() -> None:
    cpu_workloads = workloads.THROUGHPUT_WORKLOADS | workloads.END_TO_END_WORKLOADS
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"default: {' '.join(cpu_workloads)}")
    parser.add_argument("--rounds", type=int, default=3, help="runs per library; default: 3")
    parser.add_argument(
        "--cuda", action="store_true", help=f"default to {' '.join(CUDA_WORKLOADS)}"
    )
    args = parser.parse_args()
    if unknown := set(args.workloads) - set(ALL_WORKLOADS):
        parser.error(f"unknown workloads {sorted(unknown)}; choose from {list(ALL_WORKLOADS)}")
    selected = args.workloads or (CUDA_WORKLOADS if args.cuda else cpu_workloads)
    install_peers()
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    for table_workloads, report, header in [
        (workloads.THROUGHPUT_WORKLOADS | CUDA_WORKLOADS, report_throughput, THROUGHPUT_HEADER),
        (workloads.END_TO_END_WORKLOADS, report_end_to_end, END_TO_END_HEADER),
    ]:
        if names := [name for name in table_workloads if name in selected]:
            print_header(*header)
            for name in names:
                report(name, table_workloads[name], args.rounds)


if __name__ == "__main__":
    main()
