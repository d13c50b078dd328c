"""References to environment variables in the arguments of user code, which may be secrets.

A composed or stored config holds such a reference as the text `${oc.env:NAME}`. It is resolved only
in the arguments that the code receives, so no output that derives from the config holds the value.
"""

import functools
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from rlzoo.config.registry import BUILTIN_CLASSES, get_stored_name
from rlzoo.core import TorsoSpec
from rlzoo.errors import InputError
from rlzoo.redaction import register_secret

REFERENCE = re.compile(r"\$\{oc\.env:([^${},]+)\}")
CREDENTIAL_NAME = re.compile(
    r"token|secret|passw|passphrase|credential|authori[sz]ation|cookie"
    r"|(?<![a-z])((api|access|private)?keys?|auth|creds?|dsn|pass|pin|pwd)(?![a-z])",
    re.IGNORECASE,
)


def iterate_user_arguments(config: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield `env.kwargs`, each wrapper's arguments, and the section of each external class."""
    env, loggers = config["env"], config.get("logger")
    wrappers = env["wrappers"] if isinstance(env.get("wrappers"), list) else []
    yield from (x for x in (env.get("kwargs"), *wrappers) if isinstance(x, dict))
    sections = [config.get("algo"), config.get("network")]
    sections += loggers.values() if isinstance(loggers, dict) else []
    yield from (x for x in sections if isinstance(x, dict) and _is_external(x.get("_target_")))


def find_references(value: Any) -> list[str]:
    """Return each `${oc.env:NAME}` in the strings of `value`, which may be nested."""
    if isinstance(value, str):
        return [match[0] for match in REFERENCE.finditer(value)]
    items = value.values() if isinstance(value, dict) else value if type(value) is list else ()
    return [reference for item in items for reference in find_references(item)]


def is_credential(key: str, value: str) -> bool:
    """Return whether the dotted `key`, or each variable that `value` reads, names a credential."""
    references = find_references(value)
    is_named = CREDENTIAL_NAME.search(key) or all(map(CREDENTIAL_NAME.search, references))
    return bool(references and is_named)


def resolve_references(value: Any) -> Any:
    """Return `value` with its references resolved. Raise InputError if a variable is not set."""
    if not find_references(value):
        return value
    if isinstance(value, dict):
        return {key: resolve_references(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(resolve_references, value))
    return REFERENCE.sub(_read_variable, value)


def resolve_section(section: dict[str, Any]) -> dict[str, Any]:
    """Resolve the references of an `algo`, `network` or logger section with an external class."""
    return resolve_references(section) if _is_external(section.get("_target_")) else section


def restore_references(options: Mapping[str, Any], section: Mapping[str, Any]) -> dict[str, Any]:
    """Return the validated `options` of `section` as they are stored. Numbers stay resolved."""
    return {
        key: section[key]
        if find_references(section.get(key)) and not isinstance(value, int | float)
        else value
        for key, value in options.items()
    }


def build_torso_spec(name: str, build: Any, options: dict[str, Any]) -> TorsoSpec:
    """Return a spec whose `options` keep their references, and whose `build` resolves them."""
    if _is_external(name) and find_references(options):
        build = functools.partial(_call_with_resolved_options, build)
    return TorsoSpec(name, build, options)


def _call_with_resolved_options(function: Any, /, *arguments: Any, **options: Any) -> Any:
    return function(*arguments, **resolve_references(options))


def _is_external(target: Any) -> bool:
    return isinstance(target, str) and get_stored_name(target) not in (*BUILTIN_CLASSES, "auto")


def _read_variable(match: re.Match[str]) -> str:
    if (value := os.environ.get(match[1])) is None:
        raise InputError(f"The config needs the environment variable {match[1]}. Set it.")
    register_secret(match[1], value)
    return value
