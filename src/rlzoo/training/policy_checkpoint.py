"""Converts a policy to and from the `policy` section of a checkpoint."""

from pathlib import Path
from typing import Any

import msgspec

from rlzoo.checkpoint.file import CheckpointSection
from rlzoo.checkpoint.migrations import migrate_policy_spec
from rlzoo.config.import_allowlist import check_imports_allowed, find_external_classes
from rlzoo.config.registry import get_stored_name, import_class
from rlzoo.config.secrets import build_torso_spec
from rlzoo.core import Policy, PolicySpec
from rlzoo.spaces import Observations, Spaces


def serialize_policy(policy: Policy) -> dict[str, Any]:
    """Return the arrays of `policy`, and under `spec` the JSON data that rebuilds it."""
    cls, spaces, options, torso = msgspec.structs.astuple(policy.spec)
    spec = {"target": get_stored_name(cls), "spaces": spaces, "options": options}
    if torso is not None:
        spec["torso"] = {"target": torso.name, "options": torso.options}
    attributes = policy.serialize_attributes() if hasattr(policy, "serialize_attributes") else {}
    return {"spec": msgspec.to_builtins(spec), **policy.state_dict(), **attributes}


def read_observations(path: Path) -> Observations:
    """Return the observation space of the policy in a checkpoint file."""
    with CheckpointSection(path, "policy") as section:
        spec = migrate_policy_spec(section["spec"], section.version)
    return msgspec.convert(spec["spaces"], Spaces).observations


def deserialize_policy(section: CheckpointSection, allow_code: bool) -> Policy:
    """Build the stored policy on the CPU. Classes outside rlzoo need `allow_code`."""
    arrays = dict(section)
    spec = migrate_policy_spec(arrays.pop("spec"), section.version)
    spaces, torso = msgspec.convert(spec["spaces"], Spaces), spec.get("torso", {})
    check_imports_allowed(find_external_classes([spec["target"], torso.get("target")]), allow_code)
    cls = import_class("policy", spec["target"])
    if not torso:
        return cls(spaces, arrays, **spec["options"])
    from rlzoo.policy.agent_policy import AgentPolicy

    torso = build_torso_spec(
        torso["target"], import_class("network", torso["target"]), torso["options"]
    )
    return AgentPolicy.from_state_dict(PolicySpec(cls, spaces, spec["options"], torso), arrays)
