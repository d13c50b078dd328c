"""The Python API must leave the caller's Hydra and OmegaConf unchanged."""

import sys
from pathlib import Path

import pytest
from support import run_command

CALLER_SCRIPT = """
import sys

import hydra
from hydra import version
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.core.singleton import Singleton
from hydra.core.utils import JobRuntime
from omegaconf import OmegaConf


def capture_state(modules):
    plugins, job_runtime = Plugins.instance(), JobRuntime()  # Hydra creates them on first use
    global_hydra, hydra_config = GlobalHydra.instance(), HydraConfig.instance()
    version_base = version.getbase()
    state = Singleton.get_state()
    classes = {x for module in modules for x in vars(module).values() if isinstance(x, type)}
    return {
        "singletons": {cls: cls() for cls in [*state["instances"], Plugins]},
        "resolvers": state["omegaconf_resolvers"],
        "methods": {
            cls: {name: x for name, x in vars(cls).items() if hasattr(x, "__get__")}
            for cls in classes
        },
        "plugins": plugins.discover(),
        "hydra": global_hydra.hydra,
        "hydra_config": id(hydra_config.cfg),
        "version_base": version_base,
        "job_name": job_runtime.get("name"),
        "config_store": repr(ConfigStore.instance().repo),
    }


def check_api(_config=None):
    OmegaConf.register_new_resolver("now", lambda _: "caller", replace=True)
    modules = [x for name, x in sys.modules.items() if name.startswith(("hydra.", "omegaconf."))]
    expected = capture_state(modules)

    import rlzoo

    overrides = {"total_steps": 50, "compile": False, "log.video": False, "eval.episodes": 2}
    run = rlzoo.train("sarsa", "FrozenLake-v1", overrides, quiet=True)
    assert run.config["env"]["id"] == "FrozenLake-v1"
    rlzoo.evaluate(rlzoo.resume(run, total_steps=100, quiet=True))
    try:
        rlzoo.train("unknown")
    except rlzoo.InputError:
        actual = capture_state(modules)
    changed_keys = [key for key in expected if actual[key] != expected[key]]
    assert not changed_keys, changed_keys
    assert not [name for name in sys.modules if name.startswith("rlzoo.cli")]
    assert OmegaConf.create({"value": "${now:%Y}"}).value == "caller"
    print("unchanged")
"""


@pytest.mark.parametrize(
    "entry_point",
    ["check_api()", "hydra.main(version_base='1.2')(check_api)()"],
    ids=["script", "hydra_app"],
)
def test_api_does_not_import_cli_or_modify_hydra(entry_point):
    Path("caller.py").write_text(f"{CALLER_SCRIPT}\n{entry_point}\n")
    process = run_command([sys.executable, "caller.py"])
    assert process.stdout.endswith("unchanged\n"), process.stderr
