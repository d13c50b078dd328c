"""Keeps each finished length of an extended run in `finished/<steps>/`, as a run of its own."""

import shutil

from rlzoo.checkpoint.file import CorruptCheckpointError, copy_policy_section
from rlzoo.errors import log
from rlzoo.files import copy_atomically
from rlzoo.training.run_directory import FINISHED_DIRECTORY, Run

COPIED_FILES = "config.yaml", "result.json", "metrics.csv", "*.png", "checkpoints/best.safetensors"


def save_finished_length(run: Run, steps: int) -> Run:
    """Copy `run`, which finished at `steps`, without its training state. Return the copy.

    The caller must hold the lock of `run`. The copy appears complete or not at all.
    """
    directory = run.dir / FINISHED_DIRECTORY / str(steps)
    if directory.exists():
        return Run(directory)
    draft = Run(run.dir / f".{FINISHED_DIRECTORY}.draft")
    try:
        (draft.dir / "checkpoints").mkdir(parents=True)
        for path in (path for pattern in COPIED_FILES for path in run.dir.glob(pattern)):
            copy_atomically(path, draft.dir / path.relative_to(run.dir))
        try:
            copy_policy_section(*(x.get_checkpoint_path("latest") for x in (run, draft)))
        except CorruptCheckpointError as error:
            log.warning("%s %s keeps only the best policy.", error, directory)
        directory.parent.mkdir(exist_ok=True)
        draft.dir.rename(directory)
    finally:
        shutil.rmtree(draft.dir, ignore_errors=True)
    return Run(directory)
