"""The Weights & Biases logger. It uploads to that service unless `mode` is offline."""

import io
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import Image

from rlzoo.core import Array
from rlzoo.imports import require_extra
from rlzoo.loggers.base import Logger, escape_unencodable

wandb = require_extra("wandb", "logger=wandb", "wandb")


class WandbLogger(Logger):
    """Passes `config`, `project`, `entity` and `mode` to `wandb.init`."""

    def __init__(
        self,
        directory: Path,
        config: Mapping[str, Any],
        project: str,
        entity: str | None,
        mode: Literal["online", "offline"] | None,
    ) -> None:
        self._directory = directory
        self._options = {"project": project, "entity": entity, "mode": mode, "config": dict(config)}
        self._run: Any = None

    def start(self, step: int) -> None:
        """Start the W&B run. Its id is stored in `directory`, so that a resumed run reuses it."""
        run_id_path = self._directory / "wandb" / "run_id"
        if not run_id_path.exists():
            run_id_path.parent.mkdir(exist_ok=True)
            run_id_path.write_text(uuid.uuid4().hex[:12])
        self._run = wandb.init(
            id=run_id_path.read_text(),
            name=escape_unencodable(self._directory.name),
            dir=self._directory,
            resume="allow" if step else None,
            reinit="create_new",
            settings=wandb.Settings(silent=True, console="off"),
            **self._options,
        )
        # W&B's built-in step must be monotonic, but `step` decreases when a killed run resumes.
        self._run.define_metric("*", step_metric="step")

    def log(self, step: int, metrics: Mapping[str, Any]) -> None:
        self._run.log({"step": step, **metrics})

    def log_image(self, step: int, name: str, image: bytes) -> None:
        file, is_gif = io.BytesIO(image), image.startswith(b"GIF")
        media = wandb.Video(file, format="gif") if is_gif else wandb.Image(Image.open(file))
        self.log(step, {name: media})

    def log_histograms(self, step: int, arrays: Mapping[str, Array]) -> None:
        self.log(step, {name: wandb.Histogram(np.ravel(array)) for name, array in arrays.items()})

    def close(self) -> None:
        if self._run is not None:
            self._run.finish()
