"""A user's config files: inherited presets, file names and encodings, and invalid YAML."""

from pathlib import Path

import pytest
import yaml

import rlzoo
from rlzoo.config.compose import CONFIG_DIR, compose_from_arguments
from rlzoo.config.inherited_presets import BUILTIN_VARIANTS
from rlzoo.config.search_space import load_search_space

HEADER = "# @package _global_\n"
PRESET = f"{HEADER}algo:\n  lr: 0.5\n"
NESTED_ALIASES = "a0: &a0 [0, 0]\n" + "".join(
    f"a{x + 1}: &a{x + 1} [*a{x}, *a{x}, *a{x}]\n" for x in range(30)
)


def write_config_file(name, content):
    (path := Path("conf", name)).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def compose(*arguments):
    Path("conf").mkdir(exist_ok=True)
    search_path = f"hydra.searchpath=['file://{Path('conf').absolute()}']"
    return compose_from_arguments([search_path, *arguments], {})


@pytest.mark.parametrize(
    ("arguments", "presets"),
    [
        (["env=CartPole-v1"], ("ppo/CartPole-v1",)),
        (["env=Hopper-v5"], ("ppo/mujoco", "ppo/Hopper-v5")),
        (["env=rlzoo/Trading-v0"], ("ppo/rlzoo/Trading-v0",)),
        (["env=Hopper-v5", "preset=none"], ()),
    ],
)
def test_variant_differs_from_its_parent_only_in_its_own_values(arguments, presets):
    write_config_file("algo/rnd.yaml", f"{HEADER}defaults: [ppo, _self_]\nalgo: {{lr: 0.5}}")
    expected, actual = compose("algo=ppo", *arguments), compose("algo=rnd", *arguments)
    assert actual.values == expected.apply_overrides({"algo.lr": 0.5}).values
    assert actual.presets == expected.presets == presets


def test_run_prints_its_presets(capsys):
    overrides = {"total_steps": 8, "compile": False, "logger": "none", "eval.episodes": 1}
    rlzoo.train("sarsa", "FrozenLake-v1", overrides)
    assert "Presets: sarsa/FrozenLake-v1\n" in capsys.readouterr().out


def test_presets_are_inherited_through_several_levels():
    write_config_file("algo/first.yaml", "defaults: [double_dqn]\nalgo: {lr: 0.5, gamma: 0.5}")
    write_config_file("preset/first/CartPole-v1.yaml", "algo: {gamma: 0.25, n_step: 7}")
    write_config_file("algo/second.yaml", "defaults: [/algo/first, _self_]\nn_step: 9")
    overrides = {"algo.lr": 0.5, "algo.gamma": 0.25, "algo.n_step": 9}
    actual = compose("algo=second")
    assert actual.values == compose("algo=double_dqn").apply_overrides(overrides).values
    assert set(actual.presets) == {"double_dqn/CartPole-v1", "first/CartPole-v1"}


def test_builtin_variants_get_only_their_own_presets():
    paths = CONFIG_DIR.glob("algo/*.yaml")
    assert {
        x.stem for x in paths if "defaults" in yaml.safe_load(x.read_text())
    } == BUILTIN_VARIANTS
    assert compose("algo=double_dqn", "env=rlzoo/Trading-v0").presets == ()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("preset/ppo/Taxi-v4.yml", f"---\n{PRESET}"),
        ("Preset/PPO/taxi-v4.YAML", f"# A comment.\n\n{PRESET}".replace("\n", "\r\n")),
        ("preset/ppo/Taxi-v4.yaml", PRESET.encode("utf-8-sig")),
        ("preset/ppo/Taxi-v4.yaml", PRESET.encode("utf-16")),
        ("preset/ppo/Taxi-v4.yaml", PRESET.removeprefix(HEADER)),
    ],
)
def test_file_variant_gives_the_same_result_as_the_plain_file(name, content):
    write_config_file(name, content)
    assert compose("env=Taxi-v4").values["algo"]["lr"] == 0.5


def test_package_line_is_read_after_a_byte_order_mark_and_a_document_marker():
    write_config_file("network/wide.yaml", f"\ufeff---\r\n{HEADER}network: {{hidden: [9]}}")
    assert compose("network=wide").values["network"]["hidden"] == [9]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("algo:\n\tlr: 0.5", "line 2: .* YAML does not allow a tab"),
        ("seed: 1\n# été".encode("cp1252"), "line 2, is not valid utf-8"),
        ("seed: 1\nseed: 2", "line 2: .* duplicate key seed"),
        ("- seed: 1", "not a list"),
        (NESTED_ALIASES, "over 10,000 values"),
        ("a: &a [*a]", "contains itself"),
        ("a: " + "[" * 200 + "]" * 200, "over 50 levels"),
    ],
    ids=["tab", "cp1252", "duplicate", "list", "aliases", "recursion", "depth"],
)
def test_invalid_file_is_rejected_with_its_cause(content, message):
    path = write_config_file("experiment/mine.yaml", content)
    with pytest.raises(rlzoo.InputError, match=message):
        compose("experiment=mine")
    with pytest.raises(rlzoo.InputError, match=message):
        load_search_space(path, "ppo", ())


def test_files_that_differ_only_in_their_suffix_are_rejected():
    write_config_file("experiment/mine.yaml", "seed: 1")
    write_config_file("experiment/mine.yml", "seed: 2")
    with pytest.raises(rlzoo.InputError, match=r"mine\.yml would be ignored"):
        compose("experiment=mine")
