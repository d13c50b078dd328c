"""Recording episodes in a worker process."""

import os
import time
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import pytest
from fault_envs import ConstructorRendererEnv
from PIL import Image
from support import RLZOO_COMMAND, run_command
from toy_envs import AnySpaces, CrashingRenderer, OneReward

import rlzoo
from rlzoo.envs.factory import build_env_factory
from rlzoo.training import video
from rlzoo.training.video import render_episode


class ZeroPolicy:
    def act_packed(self, obs):
        return np.zeros(len(obs), np.int64)


def test_record_writes_gif_and_mp4_without_display(train, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    run = train(env="Pendulum-v1")
    process = run_command(RLZOO_COMMAND, "record", str(run.dir), "--out", "new/a.GIF", "--steps=9")
    assert process.returncode == 0
    assert Image.open("new/a.GIF").n_frames == 10
    assert imageio_ffmpeg.count_frames_and_secs(rlzoo.record(run, "a.mp4", steps=9))[0] == 10
    with pytest.raises(rlzoo.InputError, match="no rgb_array"):
        rlzoo.record(train(env="toy_envs:OneReward"), allow_code=True)
    assert not Path("agent.gif").exists()


def test_renderer_crash_does_not_fail_training(train):
    run = train(env=CrashingRenderer, log__video=True)
    assert run.result["status"] == "finished"
    with pytest.raises(rlzoo.InputError, match="renderer crashed"):
        rlzoo.record(run, allow_code=True)


def test_frames_are_subsampled_and_include_terminal_state(list_new_children):
    class RendersStepCount(AnySpaces):
        metadata = {"render_modes": ["rgb_array"], "render_fps": 50}

        def render(self):
            return np.full((4, 4, 3), self.t)

    spaces = OneReward.observation_space, OneReward.action_space
    factory = build_env_factory("env", lambda: RendersStepCount(*spaces))
    frames = render_episode(ZeroPolicy(), factory, seed=0, max_steps=100, format_name=".gif")
    actual = [(frame.getpixel((0, 0))[0], fps) for frame, fps in frames]
    assert actual == [(0, 25), (2, 25), (4, 25), (5, 25)]
    assert not list_new_children()


def test_record_falls_back_to_headless_mujoco_backends(train, monkeypatch):
    class RequiresOsmesa(OneReward):
        metadata = {"render_modes": ["rgb_array"]}

        def render(self):
            if os.environ.get("MUJOCO_GL") != "osmesa":
                raise RuntimeError("No OpenGL context.\nSecond line.")
            return np.zeros((4, 4, 3))

    run = train(env=RequiresOsmesa)
    monkeypatch.setenv("MUJOCO_GL", "egl")
    with pytest.raises(rlzoo.InputError, match=r": No OpenGL context\. See docs"):
        rlzoo.record(run, env=RequiresOsmesa)
    monkeypatch.delenv("MUJOCO_GL")
    assert rlzoo.record(run, env=RequiresOsmesa).exists()


def test_constructor_receives_render_mode(train):
    run = train("linear_sarsa", "fault_envs:ConstructorRendererEnv", total_steps=20)
    assert Image.open(rlzoo.record(run, allow_code=True)).size == (32, 32)
    path = rlzoo.record(run, "lambda.gif", env=lambda: ConstructorRendererEnv(None))
    assert Image.open(path).size == (32, 32)


def test_score_is_printed_before_a_blocking_render_times_out(
    monkeypatch, capsys, caplog, list_new_children
):
    class BlockingRenderer(ConstructorRendererEnv):
        def render(self):
            time.sleep(600)

    def record_preview(*args):
        assert "Score: " in capsys.readouterr().out
        return original_record_preview(*args)

    original_record_preview = video.record_preview
    monkeypatch.setattr(video, "record_preview", record_preview)
    monkeypatch.setattr(video, "FRAME_TIMEOUT_SECONDS", 0.5)
    run = rlzoo.train("linear_sarsa", BlockingRenderer, {"total_steps": 20, "compile": False})
    assert "no reply within 0.5 s" in caplog.text
    with pytest.raises(rlzoo.InputError, match=r"render\(\) must return a frame"):
        rlzoo.record(run, env=BlockingRenderer)
    assert not list_new_children()
