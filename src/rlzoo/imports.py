"""Imports the objects that a config names, and explains how to install missing extras."""

import importlib.metadata
import importlib.util
import json
import pkgutil
import re
from typing import Any

from rlzoo.errors import InputError
from rlzoo.user_modules import allow_import

API_HINT = (
    "docs/api.md lists the public names. An on-policy algorithm must subclass "
    "rlzoo.algorithms.on_policy.OnPolicy; CHANGELOG.md has the upgrade steps."
)


def import_object(kind: str, path: str) -> Any:
    """Import `package.module.Name` or `package.module:Name`. Errors call the object `kind`."""
    allow_import(re.split(r"[.:]", path)[0])
    try:
        return pkgutil.resolve_name(path)
    except InputError:
        raise
    except (ImportError, AttributeError, ValueError) as error:
        uses_internals = f"{getattr(error, 'name', '')}.".startswith("rlzoo.")
        remedy = "Its module must be installed or in the working directory."
        raise InputError(
            f"Cannot import the {kind} '{path}': {error}. "
            f"{API_HINT if uses_internals or path.startswith('rlzoo.') else remedy}"
        ) from error


def reject_renamed_methods(cls: type, *names: str) -> None:
    """Raise InputError if `cls` defines one of `names`, which rlzoo would never call."""
    if name := next((name for name in names if callable(getattr(cls, name, None))), None):
        raise InputError(f"{cls.__name__} defines `{name}`, which has been renamed. {API_HINT}")


def require_extra(module: str, feature: str, extra: str) -> Any:
    """Import `module`, or raise an error that says that `feature` needs the `extra`."""
    if importlib.util.find_spec(module) is None:
        raise build_missing_extra_error(feature, extra)
    return importlib.import_module(module)


def build_missing_extra_error(feature: str, extra: str) -> InputError:
    # `rlzoo` on PyPI is another project, so the command names the source of this installation.
    direct_url = importlib.metadata.distribution("rlzoo").read_text("direct_url.json")
    source = json.loads(direct_url or '{"url": "file:///path/to/rlzoo"}')
    url = f"git+{source['url']}" if "vcs_info" in source else source["url"]
    editable = "-e " if source.get("dir_info", {}).get("editable") else ""
    return InputError(
        f'{feature} needs the {extra} extra: pip install {editable}"rlzoo[{extra}] @ {url}"'
    )
