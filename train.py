"""Train an agent: `python train.py algo=ppo env=CartPole-v1`, the same as `rlzoo train`."""

import sys
from pathlib import Path

if __name__ == "__main__":
    # Before any other import, so that no library imports a file from the working directory.
    if Path(sys.path[0]).resolve() == Path.cwd():
        del sys.path[0]

    from rlzoo.cli.main import main

    sys.exit(main(["train", *sys.argv[1:]]))
