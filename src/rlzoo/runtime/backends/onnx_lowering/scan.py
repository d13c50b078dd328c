"""Wraps the ONNX graph of one loop iteration in a Scan node."""

from onnx import GraphProto, NodeProto, TensorShapeProto, compose, helper


def wrap_in_scan(step: GraphProto, carried_names: list[str], arg_names: list[str]) -> GraphProto:
    """Return a graph that runs `step` on each row of the inputs `arg_names`.

    The first outputs of `step` are the next values of the inputs `carried_names`. Its other
    outputs are stacked, with shape [num_rows, ...].
    """
    inputs = {value.name: value for value in step.input}
    scan_inputs = carried_names + arg_names
    body = compose.add_prefix_graph(step, "row_")
    body_inputs = {value.name: value for value in body.input}
    del body.input[:]
    body.input.extend(body_inputs[f"row_{name}"] for name in scan_inputs)
    # The body reads read-only state directly from the outer graph, without a copy.
    outer_names = {f"row_{name}": name for name in inputs if name not in scan_inputs}
    for node in body.node:
        node.input[:] = [outer_names.get(name, name) for name in node.input]
    hoisted_nodes = _hoist_invariant_nodes(body, set(outer_names.values()))

    for value in (*(inputs[name] for name in arg_names), *step.output[len(carried_names) :]):
        value.type.tensor_type.shape.dim.insert(0, TensorShapeProto.Dimension(dim_param="rows"))
    outputs = [value.name for value in step.output]
    scan = helper.make_node("Scan", scan_inputs, outputs, body=body, num_scan_inputs=len(arg_names))
    return helper.make_graph([*hoisted_nodes, scan], "loop", step.input, step.output)


def _hoist_invariant_nodes(body: GraphProto, invariant_names: set[str]) -> list[NodeProto]:
    """Remove from `body`, and return, the nodes that depend only on `invariant_names`."""
    hoisted_nodes, loop_nodes, output_names = [], [], {value.name for value in body.output}
    for node in body.node:
        has_subgraph = any(x.HasField("g") for x in node.attribute)  # which has implicit inputs
        is_invariant = not has_subgraph and invariant_names.issuperset(filter(None, node.input))
        if is_invariant and output_names.isdisjoint(node.output):
            invariant_names.update(node.output)
            hoisted_nodes.append(node)
        else:
            loop_nodes.append(node)
    del body.node[:]
    body.node.extend(loop_nodes)
    return hoisted_nodes
