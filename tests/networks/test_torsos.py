"""The edge padding of the CNN."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from toy_envs import AnySpaces

import rlzoo
from rlzoo.config.compose import compose_config
from rlzoo.networks.torsos import CNN
from rlzoo.runtime.onnx_session import run_model


@pytest.mark.parametrize(
    "size", [(5, 8), (35, 64), (36, 37), (40, 43), (64, 64), (84, 96)], ids=str
)
def test_default_cnn_output_depends_on_every_pixel(size):
    defaults = compose_config({}, {}).values["network"]
    torso = CNN((1, *size), features=1, pad_edges=defaults["pad_edges"])
    for parameter in torso.parameters():
        torch.nn.init.constant_(parameter, 0.01)  # so that every ReLU is active
    image = torch.ones(1, 1, *size, requires_grad=True)
    (gradient,) = torch.autograd.grad(torso(image).sum(), image)
    assert (gradient > 0).all()


def test_padded_cnn_compiles_and_exports_with_torchscript_exporter(train, monkeypatch):
    overrides = {"network": "cnn", "network__features": 8, "total_steps": 64, "compile": True}
    image_space = spaces.Box(0, 255, (40, 40, 3), np.uint8)
    run = train(env=lambda: AnySpaces(image_space, spaces.Discrete(9)), **overrides)
    export_onnx = torch.onnx.export

    def export_without_dynamo(*args, dynamo, **options):
        assert not dynamo
        return export_onnx(*args, dynamo=False, **options)

    monkeypatch.setattr(torch.onnx, "export", export_without_dynamo)
    images = np.random.default_rng(0).integers(256, size=(8, 40, 40, 3), dtype=np.uint8)
    (actions,) = run_model(rlzoo.export(run).read_bytes(), {"obs": images})
    np.testing.assert_array_equal(actions, rlzoo.load(run).act_batch(images))
