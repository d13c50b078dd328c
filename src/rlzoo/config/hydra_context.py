"""The Hydra state in which rlzoo composes configs, kept apart from that of the calling program."""

import copy
import importlib.resources
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.global_hydra import GlobalHydra
from hydra.core.object_type import ObjectType
from hydra.core.plugins import Plugins
from hydra.core.singleton import Singleton
from hydra.plugins.config_source import ConfigResult, ConfigSource
from hydra.plugins.search_path_plugin import SearchPathPlugin
from omegaconf import OmegaConf

from rlzoo.config import inherited_presets
from rlzoo.config.family_presets import get_family_preset
from rlzoo.config.option_files import YAML_SUFFIX, find_paths, list_options
from rlzoo.config.yaml_files import read_yaml_file

SCHEME = "rlzoo"
# The `# @package` line, after any comments, blank lines, directives and `---`.
PACKAGE_HEADER = re.compile(
    r"(?:[^\S\n]*(?:[#%].*|---.*)?\n)*?(?:---)?\s*#\s*@(?i:package)\s+(\S+)"
)


class DirectorySource(ConfigSource):
    """Replaces Hydra's `file://` source, which misses a `.yml` file, or a `# @package` line after
    a byte-order mark, a comment or `---`."""

    @staticmethod
    def scheme() -> str:
        return SCHEME

    def load_config(self, config_path: str) -> ConfigResult:
        config, text = read_yaml_file(find_paths(Path(self.path), config_path)[0])
        group, _, option = YAML_SUFFIX.sub("", config_path).partition("/")
        package = match[1] if (match := PACKAGE_HEADER.match(text)) else None
        has_root_keys = group in ("preset", "experiment") or (group == "algo" and group in config)
        if (package or "_global_" * has_root_keys).lower() == "_global_":
            package = "_global_"
        if group == "algo":
            inherited_presets.insert_inherited_presets(option, config)
        return ConfigResult(self.provider, self.full_path(), config, {"package": package})

    def available(self) -> bool:
        return Path(self.path).is_dir()

    def is_group(self, config_path: str) -> bool:
        return bool(find_paths(Path(self.path), config_path, is_group=True))

    def is_config(self, config_path: str) -> bool:
        return bool(find_paths(Path(self.path), config_path))

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        types = [results_filter] if results_filter else [ObjectType.CONFIG, ObjectType.GROUP]
        lists = [list_options([Path(self.path)], config_path, x == ObjectType.GROUP) for x in types]
        return sorted({name for names in lists for name in names})


def to_source_url(entry: str) -> str:
    """Return the URL with which `DirectorySource` reads an `entry` of `hydra.searchpath`."""
    scheme, _, path = entry.rpartition("://")
    if scheme == "pkg":
        with suppress(ImportError):  # Hydra reports it
            init_file = importlib.resources.files(path.replace("/", ".")) / "__init__.py"
            return f"{SCHEME}://{Path(str(init_file)).parent}"
    return f"{SCHEME}://{path}" if scheme in ("", "file") else entry


@contextmanager
def isolate_hydra_state(config_dir: str | None = None) -> Iterator[None]:
    """Give Hydra copies of its singletons and resolvers, and restore the original objects on exit.

    The copies have rlzoo's plugins and resolver, and an uninitialized `GlobalHydra`, so the caller
    may be a Hydra app itself. `config_dir`, the value of `--config-dir`, joins the search path.
    """

    class SearchPath(SearchPathPlugin):
        def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
            for element in search_path.get_path():
                if element.provider == "main" and "://" not in element.path:
                    element.path = f"{SCHEME}://{element.path}"
            if config_dir is not None:  # ahead of the `file://` entry that Hydra adds for it
                search_path.append("command-line", f"{SCHEME}://{Path(config_dir).absolute()}")

    plugins = Plugins.instance()
    state = Singleton.get_state()  # a deep copy, which omits Plugins
    original_instances = {cls: cls() for cls in [*state["instances"], Plugins]}
    state["instances"][Plugins] = copy.deepcopy(plugins)
    try:
        Singleton.set_state(state)
        GlobalHydra.instance().clear()
        Plugins.instance().register(DirectorySource)
        Plugins.instance().register(SearchPath)
        OmegaConf.register_new_resolver("rlzoo.family_preset", get_family_preset, replace=True)
        resolver = inherited_presets.get_inherited_preset
        OmegaConf.register_new_resolver(inherited_presets.RESOLVER_NAME, resolver, replace=True)
        yield
    finally:
        Singleton.set_state(state | {"instances": original_instances})
