"""Plots docs/figures/speed.png from the throughput table in docs/performance.md.

python -m scripts.benchmarks.plot_speedups
"""

import itertools
from collections import defaultdict

from matplotlib.figure import Figure

from scripts.benchmarks.workloads import THROUGHPUT_WORKLOADS
from scripts.processes import REPOSITORY_ROOT

DOCS_DIRECTORY = REPOSITORY_ROOT / "docs"
PEER_MARKERS = {
    "sb3": "o",
    "sbx": "s",
    "tianshou": "^",
    "torchrl": "v",
    "rejax": "D",
    "bettermdptools": "P",
}
SPEEDUP_TICKS = [0.5, 1, 2, 5, 10, 20, 50, 100, 500]


def read_speedups() -> dict[str, dict[str, float]]:
    """Return rlzoo's speedup by peer, then by workload."""
    lines = (DOCS_DIRECTORY / "performance.md").read_text(encoding="utf-8").splitlines()
    header_index = next(i for i, x in enumerate(lines) if x.startswith("| workload | library"))
    speedups, workload = defaultdict(dict), ""
    for line in itertools.takewhile(bool, lines[header_index + 2 :]):
        name, library, *_, speedup = (cell.strip() for cell in line.split("|")[1:-1])
        workload = name or workload
        if library in PEER_MARKERS:
            speedups[library][workload] = float(speedup.removesuffix("x"))
    return speedups


def main() -> None:
    figure = Figure((8, 5.5), layout="constrained")
    ax, workloads, speedups = figure.subplots(), list(THROUGHPUT_WORKLOADS), read_speedups()
    for peer, marker in PEER_MARKERS.items():
        rows = [workloads.index(name) for name in speedups[peer]]
        ax.scatter([*speedups[peer].values()], rows, marker=marker, label=peer, alpha=0.8, zorder=3)
    ax.axvline(1, color="black", linewidth=1)
    ax.set(xscale="log", xlabel="rlzoo speedup (below 1x, the peer is faster)")
    ax.set_xticks(SPEEDUP_TICKS, [f"{tick}x" for tick in SPEEDUP_TICKS])
    ax.set_yticks(range(len(workloads)), workloads)
    ax.invert_yaxis()
    ax.grid(alpha=0.3)
    ax.legend(loc="upper right")
    figure.savefig(DOCS_DIRECTORY / "figures" / "speed.png", dpi=100)


if __name__ == "__main__":
    main()
