"""Builds a job without training it, for the scripts that step an algorithm themselves."""

from collections.abc import Mapping
from typing import Any

from rlzoo.config.compose import compose_config
from rlzoo.config.overrides import split_group_selections
from rlzoo.experiment.job import Job, build_job


def compose_job(overrides: Mapping[str, Any]) -> Job:
    """Return the job for `overrides`, which holds config groups (algo, env) and dotted keys."""
    return build_job(compose_config(*split_group_selections(overrides)))
