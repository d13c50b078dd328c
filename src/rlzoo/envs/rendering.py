"""Renders one episode. Run it in a worker process: without a display, a renderer may abort."""

import atexit
import dataclasses
import inspect
import math
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from rlzoo.core import EnvFactory
from rlzoo.envs.episodic import EpisodicBatchEnv
from rlzoo.envs.global_rng import seed_global_rng
from rlzoo.envs.wrappers import RENDER_MODE, Env, find_renderer


class RenderingBatchEnv(EpisodicBatchEnv):
    """One instance in `rgb_array` mode, which still renders after its episode has ended."""

    def __init__(self, factory: EnvFactory, seeds: Sequence[int]) -> None:
        env = _make_rendering_env(factory)
        self._renderer: Any = find_renderer(env)
        atexit.register(os._exit, 0)  # unloading the graphics libraries is slow
        seed_global_rng(seeds[0])
        super().__init__(dataclasses.replace(factory, make=lambda: env, data=None), seeds, math.inf)

    def get_fps(self) -> float:
        """Return the env's steps per second of video."""
        return self._renderer.metadata.get("render_fps", 30)

    def render_frame(self, max_size: int) -> Image.Image:
        """Return the current frame, downscaled to at most `max_size` pixels per side."""
        frame = Image.fromarray(np.asarray(self._renderer.render(), np.uint8)).convert("RGB")
        return frame.reduce(math.ceil(max(frame.size) / max_size))


def _make_rendering_env(factory: EnvFactory) -> Env:
    """Return an instance whose constructor received `render_mode`, if it has that parameter."""
    try:
        env = factory.make(render_mode=RENDER_MODE)
    except TypeError:  # the class or the function that builds the env has no such parameter
        env = factory.make()
    if env.unwrapped.render_mode != RENDER_MODE:
        classes = [cls for cls in type(env.unwrapped).__mro__ if _has_render_mode_parameter(cls)]
        if classes:
            env.close()
            _force_render_mode(classes[0])
            env = factory.make()
        env.unwrapped.render_mode = RENDER_MODE
    return env


def _has_render_mode_parameter(cls: Any) -> bool:
    constructor = vars(cls).get("__init__")
    return inspect.isfunction(constructor) and (
        "render_mode" in inspect.signature(constructor).parameters
    )


def _force_render_mode(cls: Any) -> None:
    """Patch the constructor of `cls`, in this worker only, for a caller that passes no mode."""
    constructor = cls.__init__

    def construct_env(*args: Any, **kwargs: Any) -> None:
        arguments = inspect.signature(constructor).bind(*args, **kwargs)
        arguments.arguments["render_mode"] = RENDER_MODE
        constructor(*arguments.args, **arguments.kwargs)

    cls.__init__ = construct_env
