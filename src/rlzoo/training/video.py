"""Records an episode as a GIF or an MP4, without a display."""

import contextlib
import io
import itertools
import os
import subprocess
import time
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

from PIL import Image

from rlzoo.core import EnvFactory, Policy
from rlzoo.envs.global_rng import fork_global_rng
from rlzoo.envs.rendering import RenderingBatchEnv
from rlzoo.envs.subproc import SubprocBatchEnv, WorkerError
from rlzoo.errors import InputError, log
from rlzoo.imports import require_extra
from rlzoo.training.evaluation import run_policy

# (target frames per second, maximum pixels per side). Viewers slow down a much faster GIF.
FORMATS = {"preview": (12, 300), ".gif": (25, 640), ".mp4": (60, 1280)}
HEADLESS_ENVIRON = {"SDL_VIDEODRIVER": "dummy", "SDL_AUDIODRIVER": "dummy"}
# A worker that takes longer is killed: to start and reset the env, and for one step or frame.
START_TIMEOUT_SECONDS, FRAME_TIMEOUT_SECONDS = 60.0, 15.0
MAX_PREVIEW_SECONDS = 30.0  # a slow renderer gets a shorter preview
Frame = tuple[Image.Image, float]  # an image, with the video's frames per second


class RenderError(InputError):
    """The env cannot render on this machine."""


class RenderTimeoutError(RenderError):
    """The env or its renderer blocks."""


def render_episode(
    policy: Policy, env: EnvFactory, seed: int, max_steps: int, format_name: str, **environ: str
) -> Generator[Frame, None, None]:
    """Yield the frames of one episode, which a worker process steps and renders.

    Args:
        format_name: a key of FORMATS.
        environ: additional environment variables for the worker.
    """
    if not env.can_render:
        raise RenderError(f"Cannot record {env.name}: it has no rgb_array render mode.")
    target_fps, max_size = FORMATS[format_name]
    options: Any = {"stderr": subprocess.DEVNULL, "env": HEADLESS_ENVIRON | os.environ | environ}
    try:
        envs = SubprocBatchEnv(env, [seed], RenderingBatchEnv, START_TIMEOUT_SECONDS, **options)
        envs.timeout = FRAME_TIMEOUT_SECONDS
        with contextlib.closing(envs), fork_global_rng(seed):
            (env_fps,) = envs.call_shards("get_fps")
            stride = max(1, round(env_fps / target_fps))
            yield envs.call_shards("render_frame", max_size)[0], env_fps / stride
            for step, _ in enumerate(itertools.islice(run_policy(policy, envs), max_steps), 1):
                if step % stride == 0 or len(envs.observe()) == 0:  # always keep the final frame
                    yield envs.call_shards("render_frame", max_size)[0], env_fps / stride
    except TimeoutError as error:
        remedy = "In rgb_array mode, render() must return a frame without waiting."
        raise RenderTimeoutError(f"Cannot record {env.name}: {error}. {remedy}") from error
    except WorkerError as error:
        reason = (error.reason or "its renderer crashed").strip().partition("\n")[0].rstrip(".")
        raise RenderError(f"Cannot record {env.name}: {reason}. See docs/deploying.md.") from error


def encode_gif(frames: Iterator[Frame]) -> bytes:
    """Return a looping GIF with 128 colors per frame."""
    quantized = ((frame.quantize(128, Image.Quantize.FASTOCTREE), fps) for frame, fps in frames)
    images, frame_rates = zip(*quantized, strict=True)
    options: Any = {"save_all": True, "append_images": images[1:], "loop": 0, "optimize": False}
    images[0].save(file := io.BytesIO(), "GIF", duration=1000 / frame_rates[0], **options)
    return file.getvalue()


def record_preview(policy: Policy, env: EnvFactory, seed: int) -> bytes | None:
    """Return a small GIF, or None if the env cannot render on this machine."""
    frames = render_episode(policy, env, seed, max_steps=200, format_name="preview")
    try:
        with contextlib.closing(frames):
            first_frame, deadline = next(frames), time.monotonic() + MAX_PREVIEW_SECONDS
            other_frames = itertools.takewhile(lambda _: time.monotonic() < deadline, frames)
            return encode_gif(itertools.chain([first_frame], other_frames))
    except Exception as error:  # a failed video must not fail a finished run
        if isinstance(error, RenderTimeoutError):
            log.warning("%s log.video=false skips the video.", error)
        return None


def write_video(
    path: Path, suffix: str, policy: Policy, env: EnvFactory, seed: int, max_steps: int
) -> None:
    """Write one episode of at most `max_steps` to `path`, in the format `suffix` (.gif or .mp4)."""
    # Without a display, MuJoCo renders only if MUJOCO_GL names a headless backend.
    fallbacks = [] if "MUJOCO_GL" in os.environ else [{"MUJOCO_GL": x} for x in ("egl", "osmesa")]
    errors = []
    for environ in {}, *fallbacks:
        frames = render_episode(policy, env, seed, max_steps, suffix, **environ)
        try:
            if suffix == ".gif":
                path.write_bytes(encode_gif(frames))
            else:
                _write_mp4(path, frames)
            return
        except RenderTimeoutError:
            raise
        except RenderError as error:
            errors.append(error)
    raise errors[0]


def _write_mp4(path: Path, frames: Iterator[Frame]) -> None:
    ffmpeg = require_extra("imageio_ffmpeg", "An MP4", "video")
    first_frame, fps = next(frames)
    options = {"macro_block_size": 2, "output_params": ["-f", "mp4"], "ffmpeg_log_level": "error"}
    writer = ffmpeg.write_frames(str(path), first_frame.size, fps=fps, **options)
    with contextlib.closing(writer):
        writer.send(None)  # starts the generator
        writer.send(first_frame.tobytes())
        for frame, _ in frames:
            writer.send(frame.tobytes())
