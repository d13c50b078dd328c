"""Writes TensorBoard event files directly, because torch's `SummaryWriter` is much slower."""

import os
import shutil
import tempfile
import textwrap
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from tensorboard.backend.event_processing.event_file_loader import RawEventFileLoader
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.plugins.custom_scalar.layout_pb2 import Layout
from tensorboard.plugins.custom_scalar.metadata import CONFIG_SUMMARY_TAG, create_summary_metadata
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.plugins.text.summary_v2 import text_pb
from tensorboard.summary.writer.record_writer import RecordWriter
from tensorboard.util.tensor_util import make_tensor_proto

from rlzoo.core import Array, flatten_config
from rlzoo.loggers.base import Logger, escape_unencodable

EVENT_FILE_NAME = "events.out.tfevents.{timestamp}.rlzoo"
RECORD_OVERHEAD_BYTES = 16  # the length field and the two checksums of a TFRecord
EVAL_TAGS = {"value": "eval/return_mean", "lower": "eval/return_min", "upper": "eval/return_max"}
# The custom scalars tab: category -> chart title -> tag regex.
CHARTS = {
    "Scores": {"Training return": "train/return", "Episode length": "train/length"},
    "Learning": {
        "Value loss": "loss/value",
        "Value": "value/(mean|start)",
        "Entropy": "policy/entropy",
    },
    "Speed": {"Steps per second": "time/steps_per_second"},
}


class TensorBoardLogger(Logger):
    """Writes events to `directory` without buffering, so that a killed process loses none."""

    def __init__(self, directory: Path, config: Mapping[str, Any]) -> None:
        self._directory, self._config = directory, config
        self._writer: Any = None

    def start(self, step: int) -> None:
        """Open a new event file, because a running TensorBoard does not detect truncation."""
        old_paths = list(self._directory.glob(EVENT_FILE_NAME.format(timestamp="[0-9]*")))
        timestamp = int(time.time())
        for path in old_paths:
            _truncate_events(path, step)
            timestamp = max(timestamp, int(path.name.split(".")[-2]) + 1)
        path = self._directory / EVENT_FILE_NAME.format(timestamp=timestamp)
        self._writer = RecordWriter(path.open("wb", buffering=0))
        self._write_event(step, file_version="brain.Event:2")
        self._write_event(step, session_log=SessionLog(status=SessionLog.START))
        if step == 0 or not old_paths:
            self._write_config(step)
            self._write_layout(step)

    def log(self, step: int, metrics: Mapping[str, float]) -> None:
        values = [{"tag": name, "simple_value": value} for name, value in metrics.items()]
        self._write_event(step, summary={"value": values})

    def log_image(self, step: int, name: str, image: bytes) -> None:
        self._write_value(step, tag=name, image={"encoded_image_string": image})

    def log_histograms(self, step: int, arrays: Mapping[str, Array]) -> None:
        for name, array in arrays.items():
            counts, edges = np.histogram(array.astype(float), bins=30)
            bins = {"min": edges[0], "max": edges[-1], "bucket_limit": edges[1:], "bucket": counts}
            self._write_value(step, tag=name, histo=bins | {"num": array.size})

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()

    def _write_config(self, step: int) -> None:
        text = yaml.safe_dump(self._config, sort_keys=False, allow_unicode=True)
        # The text tab renders Markdown. Unlike a fenced block, an indented one cannot be escaped.
        self._write_event(step, summary=text_pb("config", textwrap.indent(text, "    ")))
        hparams = {
            key: value if isinstance(value, int | float) else escape_unencodable(str(value))
            for key, value in flatten_config(self._config)
            if not key.endswith(("_target_", "run_dir"))
        }
        trial_id = escape_unencodable(self._directory.name)
        self._write_event(step, summary=hparams_pb(hparams, trial_id=trial_id))

    def _write_layout(self, step: int) -> None:
        layout = Layout(category=[{"title": title} for title in CHARTS])
        chart = layout.category[0].chart.add(title="Evaluation return: mean, min and max")
        chart.margin.series.add(**EVAL_TAGS)
        for category in layout.category:
            for title, tag in CHARTS[category.title].items():
                category.chart.add(title=title, multiline={"tag": [tag]})
        tensor, metadata = make_tensor_proto(layout.SerializeToString()), create_summary_metadata()
        self._write_value(step, tag=CONFIG_SUMMARY_TAG, metadata=metadata, tensor=tensor)

    def _write_value(self, step: int, **fields: Any) -> None:
        self._write_event(step, summary={"value": [fields]})

    def _write_event(self, step: int, **fields: Any) -> None:
        self._writer.write(Event(wall_time=time.time(), step=step, **fields).SerializeToString())


def _truncate_events(path: Path, step: int) -> None:
    """Truncate `path` at its first event at or after `step`, or at a partially written record."""
    size = 0
    with tempfile.TemporaryDirectory() as directory:  # the loader requires a UTF-8 path
        copy = shutil.copyfile(path, Path(directory, path.name))
        for record in RawEventFileLoader(str(copy)).Load():  # stops at a partial or corrupt record
            if Event.FromString(record).step >= step:
                break
            size += len(record) + RECORD_OVERHEAD_BYTES
    os.truncate(path, size)
