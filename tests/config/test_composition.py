"""Composing the config, and rejecting an invalid one before any file is written."""

import gc
import sys
from pathlib import Path

import pytest
import yaml
from support import CLASSICAL_ALGOS, ROOT, get_env_id

import rlzoo
from rlzoo.cli.main import main
from rlzoo.config.compose import CONFIG_DIR, compose_config, iterate_dotted_keys
from rlzoo.training.trainer import Trainer

CARTPOLE_PRESET = yaml.safe_load((CONFIG_DIR / "preset/ppo/CartPole-v1.yaml").read_text())


@pytest.fixture
def run_cli(monkeypatch):
    """Run `rlzoo train` in this process, and restore the global settings afterward."""
    monkeypatch.setattr(sys, "argv", ["train.py"])
    monkeypatch.setenv("HYDRA_FULL_ERROR", "0")
    threshold = gc.get_threshold()
    yield lambda line: main(["train", *line.split()])
    gc.set_threshold(*threshold)
    gc.unfreeze()


@pytest.fixture
def get_stored_config(run_cli, monkeypatch):
    """Return the config that a command line stores, without training."""

    def abort_training(_trainer):
        raise rlzoo.RunError("aborted by the test")

    def read_config(line):
        existing_directories = set(Path("runs").glob("*"))
        assert run_cli(line) == 1
        (directory,) = set(Path("runs").glob("*")) - existing_directories
        return rlzoo.Run(directory).config

    monkeypatch.setattr(Trainer, "train", abort_training)
    return read_config


def test_preset_applies_automatically_and_command_line_overrides_it(get_stored_config):
    config = get_stored_config("algo=ppo env=CartPole-v1 algo.lr=1e-5 total_steps=1e6")
    assert config["algo"]["lr_schedule"] == CARTPOLE_PRESET["algo"]["lr_schedule"] != "constant"
    assert (config["algo"]["lr"], repr(config["total_steps"])) == (1e-5, "1000000")


@pytest.mark.parametrize("line", ["preset=none", "env=Taxi-v4", "env.id=Taxi-v4"])
def test_preset_applies_only_to_its_env(get_stored_config, line):
    assert get_stored_config(line)["algo"]["lr_schedule"] == "constant"


def test_selected_network_overrides_the_preset(get_stored_config):
    assert get_stored_config("algo=dqn network=linear")["network"]["hidden"] == []


def test_env_kwargs_and_custom_network_keys_need_no_plus_prefix(get_stored_config):
    config = get_stored_config(
        "env=Pendulum-v1 env.kwargs.g=1.6 "
        "network._target_=toy_networks.LayerNormTorso network.width=3"
    )
    assert config["env"]["kwargs"] == {"g": 1.6}
    assert config["network"] == {"_target_": "toy_networks.LayerNormTorso", "width": 3}


@pytest.mark.parametrize(
    "path", sorted(CONFIG_DIR.glob("*/*.yaml")), ids=lambda x: f"{x.parent.name}/{x.stem}"
)
def test_every_builtin_config_builds(get_stored_config, path):
    group, option = path.parent.name, path.stem
    if option in ("cnn", "wandb"):
        pytest.skip("not an option for CartPole")
    line = f"{group}={option}"
    if group == "algo":
        line += f" env={get_env_id(option)} compile=false"
    assert get_stored_config(line)["total_steps"] > 0


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("algo=pppo", "Did you mean 'ppo'?"),
        ("algo=PPO", "Did you mean 'ppo'?"),
        ("logger=zzz", "Choose from: csv, none, tensorboard, wandb."),
        ("env=cartpole-v1", "Did you mean 'CartPole-v1'?"),
        ("env=Taxi-v3", "Did you mean 'Taxi-v4'?"),
        ("env=CartPole", "Did you mean 'CartPole-v1'?"),
        ("env=Zzz-v0", "env=my_module:Zzz-v0"),
        ("env=nowhere:Env", "No module named 'nowhere'"),
        ("preset=non", "Did you mean 'none'?"),
        ("preset=mujoco", "Did you mean 'ppo/mujoco'?"),
        ("algo.gama=0.9", "Did you mean 'algo.gamma'?"),
        ("+algo.gama=0.9", "Did you mean 'algo.gamma'?"),
        ("algo=dqn algo.bufer_size=9", "Did you mean 'algo.buffer_size'?"),
        ("+sed=1", "Did you mean 'seed'?"),
        ("+eval.episode=1", "Did you mean 'eval.episodes'?"),
        (
            "algo.gamma=1.5",
            "algo.gamma is 1.5, but must be a number that is at least 0 and at most 1",
        ),
        ("algo.lr=-1", "above 0"),
        ("algo.lr=nan", "finite"),
        ("algo.lr_schedule=lin", "constant or cosine or linear"),
        ("env.num_envs=0", "env.num_envs is 0"),
        ("total_steps=1.5", "must be an integer"),
        ("seed=-1", "at least 0"),
        ("compile=maybe", "true or false"),
        ("device=gpu", "cuda:N"),
        ("device=cuda:99", "Set device=auto"),
        ("network.hidden=[64,0]", "at least 1"),
        ("network.activation=than", "tanh"),
        ("network=cnn", "needs images"),
        ("algo=dqn env=Pendulum-v1", "These can: a2c, ddpg, pg, ppo, sac, td3, trpo."),
        ("algo=dqn algo.buffer_size=1e12 total_steps=1e12", "Lower algo.buffer_size"),
        ("algo=sarsa", "cannot take the continuous observations of CartPole-v1. These can: a2c,"),
        ("algo=linear_sarsa env=Taxi-v4", "cannot take the discrete observations"),
        ("algo=value_iteration env=Blackjack-v1", "has no model to plan on"),
        ("algo=sarsa env=Taxi-v4 env.num_envs=8", "Remove env.num_envs=8"),
        ("algo=sarsa env=Taxi-v4 network.hidden=[8]", "has no network"),
        ("algo=td_lambda env=Taxi-v4 algo.target=nowhere", "must be uniform, a run directory"),
        ("algo=linear_sarsa algo.features=rbf algo.resolution=99", "Lower algo.resolution"),
        ("algo=linear_sarsa algo.bounds=[[0,1]]", "for each of 4 inputs"),
        (
            "algo=sarsa env=rlzoo/GridWorld-v0 env.kwargs.layout=S.x/..G",
            "Row 1 of the grid has 'X'",
        ),
        ("algo=sarsa env=rlzoo/FiniteMDP-v0", "set env.kwargs.path"),
        ("env.kwargs.gravity=1", "unexpected keyword argument 'gravity'"),
        ("env.wrappers=[gymnasium.wrappers.NormalizeObservation]", "algo.normalize_obs=true"),
        ("seed=0,1", "--multirun"),
        ("ppo", "key=value"),
        ("lr=1e-3", "Did you mean 'algo.lr'?"),
        ("env=null", "Unknown env"),
        ("algo=null", "Choose from: "),
        ("-m env=Cartpol-v1", "Did you mean 'CartPole-v1'?"),
        ("hydra.run.dir=unused algo.lr=-1", "above 0"),
        ("--config-dir missing", "missing' not found"),
        ("seed=${missing}", "Interpolation key 'missing' not found"),
    ],
)
def test_invalid_input_gives_a_short_error_and_creates_no_directory(run_cli, capsys, line, message):
    assert run_cli(line) == 2
    error = capsys.readouterr().err
    assert message in error
    assert error.startswith("Error: ")
    assert len(error.splitlines()) <= 2
    assert not list(Path().iterdir())


@pytest.mark.parametrize("key", ["algo.gama", "evl.every", "sed"])
def test_unknown_key_from_python_is_rejected(key):
    with pytest.raises(rlzoo.InputError, match="Did you mean"):
        rlzoo.train(overrides={key: 1})


def test_mapping_from_python_merges_with_the_preset():
    groups = {"algo": "sac", "env": "rlzoo/Trading-v0"}
    values = compose_config(groups, {"env.kwargs": {"fee": 0}}).values
    assert values["env"]["kwargs"] == {"continuous": True, "fee": 0}


def test_config_dir_adds_an_env_option(get_stored_config):
    Path("conf/env").mkdir(parents=True)
    Path("conf/env/moon.yaml").write_bytes(
        b"\xef\xbb\xbfid: Pendulum-v1\r\nkwargs:\r\n  g: 16e-1\r\n"
    )
    env = get_stored_config("--config-dir conf env=moon")["env"]
    assert (env["id"], env["kwargs"]) == ("Pendulum-v1", {"g": 1.6})


@pytest.mark.parametrize("algo", [path.stem for path in CONFIG_DIR.glob("algo/*.yaml")])
def test_docs_mention_every_config_key_and_metric(train, algo):
    run = train(algo, get_env_id(algo))
    docs = {path.stem: path.read_text() for path in (ROOT / "docs").rglob("*.md")}
    algo_page = docs["classical" if algo in CLASSICAL_ALGOS else algo.split("_")[-1]]
    for page in ("algorithms", "runs"):
        docs[page] += algo_page + (docs["ddpg"] if algo == "td3" else "")
    assert f"algo={algo} " in docs["field"]
    config = run.config
    undocumented_keys = [key for key in config.pop("algo") if f"`{key}`" not in docs["algorithms"]]
    assert undocumented_keys == ["_target_"]
    keys = set(iterate_dotted_keys(config)) - {"eval", "checkpoint", "log", "logger.tensorboard"}
    assert not [key for key in keys if f"`{key}`" not in docs["configuration"]]
    metrics = (run.dir / "metrics.csv").read_text().splitlines()[0].split(",")[1:]
    assert not [name for name in [*metrics, *run.result] if f"`{name}`" not in docs["runs"]]


@pytest.mark.parametrize("name", ["2027_01_02", "007", "out/lr=0.1", "a(b),c", "l'été"])
def test_run_dir_is_used_literally(run_cli, name):
    assert run_cli(f"run_dir={name} total_steps=1 eval.episodes=1") == 0
    assert Path(name, "result.json").exists()


def test_package_header_is_read_after_a_byte_order_mark(get_stored_config):
    Path("é/experiment").mkdir(parents=True)
    text = "\ufeff# @package _global_\r\ntotal_steps: 1e6\r\nalgo:\r\n  lr: 1e-3\r\n"
    Path("é/experiment/custom.yaml").write_bytes(text.encode())
    config = get_stored_config("--config-dir é experiment=custom")
    assert (config["total_steps"], config["algo"]["lr"]) == (10**6, 0.001)


def test_user_preset_applies_unless_a_builtin_shadows_it(get_stored_config, run_cli, capsys):
    Path("conf/preset/ppo").mkdir(parents=True)
    for env in "Taxi-v4", "CartPole-v1":
        Path(f"conf/preset/ppo/{env}.yaml").write_text("# @package _global_\nalgo: {lr: 0.5}\n")
    assert get_stored_config("env=Taxi-v4 --config-dir conf seed=1")["algo"]["lr"] == 0.5
    assert run_cli("--config-dir conf env=CartPole-v1") == 2
    assert "CartPole-v1.yaml would be ignored" in capsys.readouterr().err


def test_experiment_never_gets_the_preset_of_another_env(get_stored_config, run_cli, capsys):
    Path("conf/experiment").mkdir(parents=True)
    experiments = {"id": "env: {id: Taxi-v4}", "group": "defaults: [override /env: Taxi-v4]"}
    for name, text in experiments.items():
        Path(f"conf/experiment/{name}.yaml").write_text(f"# @package _global_\n{text}\n")
    assert run_cli("--config-dir conf experiment=id") == 2
    assert "override /env" in capsys.readouterr().err
    config = get_stored_config("--config-dir conf experiment=group")
    assert (config["env"]["id"], config["algo"]["lr_schedule"]) == ("Taxi-v4", "constant")
