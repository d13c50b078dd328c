"""Installs the peer libraries into their own virtual environment, and runs code in it.

If the environment variable PEER_PYTHON names an interpreter, that one is used, and nothing is
installed.
"""

import functools
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from scripts.processes import REPOSITORY_ROOT, CommandResult, run_command

PEER_VENV = REPOSITORY_ROOT / ".venv-peers"
REQUIREMENTS_PATH = REPOSITORY_ROOT / "scripts" / "benchmarks" / "peers" / "requirements.txt"
# These are installed without their dependencies, some of which conflict with requirements.txt.
NO_DEPS_PACKAGES = ["bettermdptools==0.9.0", "gym-trading-env==0.3.5", "arch==9.0.0"]


@functools.cache  # a relative PEER_PYTHON must stay valid after a chdir
def get_peer_python() -> str:
    """Return the absolute path of the interpreter that has the peer libraries."""
    if not (name := os.environ.get("PEER_PYTHON")):
        return str(PEER_VENV / "bin" / "python")
    if not (path := shutil.which(name)):
        sys.exit(f"PEER_PYTHON={name} is not an executable.")
    return str(Path(path).absolute())  # resolving a symlink would leave its virtual environment


def get_peer_site_packages() -> Path:
    code = "import sysconfig; print(sysconfig.get_path('purelib'))"
    return Path(subprocess.check_output([get_peer_python(), "-c", code], text=True).strip())


def install_peers() -> None:
    """Create or update .venv-peers, unless PEER_PYTHON is set."""
    python, requirements = get_peer_python(), REQUIREMENTS_PATH.read_text()
    stamp = PEER_VENV / "installed.txt"
    if os.environ.get("PEER_PYTHON") or (stamp.exists() and stamp.read_text() == requirements):
        return
    subprocess.run([sys.executable, "-m", "venv", PEER_VENV], check=True)
    install = [python, "-m", "pip", "install", "-q"]
    no_deps = ["--no-deps", "--ignore-requires-python", *NO_DEPS_PACKAGES]
    for arguments in ["-r", REQUIREMENTS_PATH], no_deps:
        subprocess.run([*install, *arguments], check=True, stdout=sys.stderr)
    stamp.write_text(requirements)


def run_peer_module(
    name: str, arguments: Sequence[object], directory: str | Path, **variables: str
) -> CommandResult:
    """Run the module scripts.benchmarks.peers.`name` with the peers' interpreter."""
    command = [get_peer_python(), "-m", f"scripts.benchmarks.peers.{name}", *map(str, arguments)]
    return run_command(command, directory, **variables)


def score_peer(
    module: str, arguments: Sequence[object], seed: int, num_episodes: int, directory: str | Path
) -> float:
    """Return the score that `module` prints, on the final evaluation episodes of rlzoo's `seed`."""
    from rlzoo.core import SeedStream, derive_seeds

    episode_seeds = derive_seeds(seed, SeedStream.FINAL_EVALUATION, num_episodes)
    output = run_peer_module(module, [*arguments, *episode_seeds], directory).output
    return float(output.partition("score ")[2].split()[0])


def build_rl_zoo3_command(algo: str, env: str, threads: int) -> list[str]:
    """Return the command that trains with the tuned hyperparameters of rl-baselines3-zoo."""
    command = [get_peer_python(), "-m", "rl_zoo3.train", "--algo", algo, "--env", env]
    return [*command, "--num-threads", str(threads), "--device", "cpu", "--verbose", "0"]


def time_snippets(rlzoo_code: str, peer_code: str, directory: str | Path) -> list[float]:
    """Run each snippet with its library's interpreter, and return the last number each prints."""
    commands = [sys.executable, "-c", rlzoo_code], [get_peer_python(), "-c", peer_code]
    return [float(run_command(command, directory).output.split()[-1]) for command in commands]
