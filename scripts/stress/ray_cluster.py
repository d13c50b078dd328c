"""Runs a sweep on a local Ray cluster of two nodes, kills one node, and checks the results.

    python -m scripts.stress.ray_cluster

It needs Linux, `unshare`, `ip` and the ray extra. Ray contacts external addresses at startup, so
the script runs in a network namespace that has only the loopback interface.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

import rlzoo
from scripts.processes import TRAIN_COMMAND, build_environment

SWEEP_COMMAND = [*TRAIN_COMMAND, "-m", "algo=ppo", "seed=0,1,2", "total_steps=4e5"]
SWEEP_COMMAND += ["checkpoint.every=2e4", "log.video=false"]
NUM_RUNS = 3
NODE_OPTIONS = {"num_cpus": 1, "object_store_memory": 10**8, "node_ip_address": "127.0.0.1"}
UNSHARE_COMMAND = ["unshare", "--map-root-user", "--net", "--pid", "--fork"]
UNSHARE_COMMAND += ["--kill-child", "--mount-proc"]
IN_NAMESPACE_FLAG = "--in-namespace"


def rerun_in_network_namespace() -> None:
    with tempfile.TemporaryDirectory() as home:
        # Without this file, Ray queries cloud metadata addresses.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        environment = build_environment(
            HOME=home,
            RAY_TMPDIR=home,
            RAY_USAGE_STATS_ENABLED="0",
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        )
        command = [*UNSHARE_COMMAND, sys.executable, "-m", __spec__.name, IN_NAMESPACE_FLAG]
        sys.exit(subprocess.run(command, cwd=home, env=environment).returncode)


def run_sweep_with_node_failure() -> None:
    """Write the sweep to ./cluster, and kill the second node once two runs have checkpoints."""
    if any(x.isup for name, x in psutil.net_if_stats().items() if name != "lo"):
        sys.exit(f"A network interface besides loopback is up. Omit {IN_NAMESPACE_FLAG}.")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    create_token = [sys.executable, "-m", "ray.scripts.scripts", "get-auth-token", "--generate"]
    subprocess.run(create_token, check=True, capture_output=True)
    from ray.cluster_utils import Cluster

    head_options = NODE_OPTIONS | {"include_dashboard": False}
    cluster = Cluster(initialize_head=True, head_node_args=head_options)
    second_node = cluster.add_node(**NODE_OPTIONS)
    raylet = psutil.Process(second_node.all_processes["raylet"][0].process.pid)
    os.environ["RAY_ADDRESS"] = cluster.address
    launcher = ["hydra/launcher=ray_cluster", "+hydra.launcher.ray.init._node_ip_address=127.0.0.1"]
    with subprocess.Popen([*SWEEP_COMMAND, *launcher, "hydra.sweep.dir=cluster"]) as sweep:
        while len(list(Path("cluster").glob("*/checkpoints/previous.safetensors"))) < 2:
            assert sweep.poll() is None, "the sweep ended before both nodes had a checkpoint"
            time.sleep(0.05)
        for process in [raylet, *raylet.children(recursive=True)]:
            process.kill()
        print("killed the second node", flush=True)
    assert sweep.returncode == 0


def read_parameters(run_directory: Path) -> dict[str, bytes]:
    return {name: x.tobytes() for name, x in rlzoo.load(run_directory).state_dict().items()}


def compare_with_local_sweep() -> None:
    subprocess.run([*SWEEP_COMMAND, "hydra.sweep.dir=local"], check=True, stdout=subprocess.DEVNULL)
    for local_run in sorted(path.parent for path in Path("local").glob("*/result.json")):
        cluster_run = Path("cluster", local_run.name)
        assert read_parameters(cluster_run) == read_parameters(local_run), f"{cluster_run} differs"
        assert rlzoo.Run(cluster_run).result["status"] == "finished"
    # Each start or resume of a run writes one event file.
    resume_count = len(list(Path("cluster").glob("*/events*"))) - NUM_RUNS
    assert resume_count, "no run was interrupted"
    print(f"{resume_count} run resumed on the other node; all {NUM_RUNS} match a sweep without Ray")


def main() -> None:
    if sys.argv[1:] == [IN_NAMESPACE_FLAG]:
        run_sweep_with_node_failure()
        compare_with_local_sweep()
    else:
        rerun_in_network_namespace()


if __name__ == "__main__":
    main()
