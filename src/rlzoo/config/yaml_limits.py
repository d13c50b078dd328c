"""Rejects YAML whose aliases or nesting would exhaust memory or the stack when it is loaded."""

import yaml

MAX_ALIASED_NODE_COUNT = 100_000
MAX_DEPTH = 50


def check_yaml_limits(
    content: str | bytes,
    loader: type = yaml.SafeLoader,
    max_aliased_count: int = MAX_ALIASED_NODE_COUNT,
) -> None:
    """Raise yaml.YAMLError if `content` is invalid or exceeds a limit. No alias is expanded."""
    node_count = aliased_node_count = 0
    anchor_sizes: dict[str | None, int] = {}
    open_nodes: list[tuple[str | None, int]] = []  # the anchor, and `node_count` at its start
    for event in yaml.parse(content, loader):
        if isinstance(event, yaml.AliasEvent):
            if any(anchor == event.anchor for anchor, _ in open_nodes):
                raise yaml.YAMLError(f"the alias *{event.anchor} contains itself")
            node_count += (size := anchor_sizes.get(event.anchor, 1))
            aliased_node_count += size
        elif isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append((event.anchor, node_count))
            node_count += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start_count = open_nodes.pop()
            anchor_sizes[anchor] = node_count - start_count
        elif isinstance(event, yaml.ScalarEvent):
            node_count += 1
        if aliased_node_count > max_aliased_count:
            raise yaml.YAMLError(f"its aliases expand to over {max_aliased_count:,} values")
        if len(open_nodes) > MAX_DEPTH:
            raise yaml.YAMLError(f"it is nested over {MAX_DEPTH} levels deep")
