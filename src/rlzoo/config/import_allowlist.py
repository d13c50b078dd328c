"""Run directories are shared, so the code that one names is imported only with `allow_code`."""

from collections.abc import Iterable, Mapping
from typing import Any

from rlzoo.config.registry import BUILTIN_CLASSES
from rlzoo.config.secrets import REFERENCE, find_references, iterate_user_arguments
from rlzoo.errors import InputError

# The wandb logger would upload to the account that the run directory names.
ALLOWED_CLASSES = BUILTIN_CLASSES.keys() - {"wandb"}


def find_external_classes(names: Iterable[Any]) -> list[str]:
    """Return the class names that are not on the allowlist."""
    return [name for name in names if isinstance(name, str) and name not in ALLOWED_CLASSES]


def find_env_imports(env_id: Any, wrappers: list[Any]) -> list[str]:
    """Return the code that building this env would import by name."""
    names = [x.get("_target_", "") if isinstance(x, dict) else x for x in wrappers]
    return [x for x in ([env_id, *names] if ":" in str(env_id) else names) if isinstance(x, str)]


def find_training_imports(config: Mapping[str, Any]) -> list[str]:
    """Return the external code and the environment variables that training with `config` needs."""
    sections = [config["algo"], config.get("network", {}), *config["logger"].values()]
    classes = find_external_classes(section.get("_target_") for section in sections)
    references = find_references(list(iterate_user_arguments(config)))
    return references + classes + find_env_imports(config["env"]["id"], config["env"]["wrappers"])


def check_imports_allowed(names: list[str], allow_code: bool) -> None:
    """Raise InputError if there are external `names` and `allow_code` is false."""
    if names and not allow_code:
        references = [name for name in names if REFERENCE.fullmatch(name)]
        needs = {
            "code from outside rlzoo": [name for name in names if name not in references],
            "to read your environment variables": references,
        }
        causes = (f"{need}: {', '.join(x)}" for need, x in needs.items() if x)
        raise InputError(
            f"This run needs {'; and '.join(causes)}. "
            "If you trust the run directory, add --allow-code "
            "(allow_code=true when training, allow_code=True in Python)."
        )
