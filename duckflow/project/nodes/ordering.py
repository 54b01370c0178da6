"""Put nodes in an order in which each follows its inputs."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from duckflow.core.errors import Problem
from duckflow.core.graph import ModelNode, Node, TestNode


def ordered(
    nodes: Mapping[str, Node], problems: list[Problem], inferred: Collection[tuple[str, str]] = ()
) -> dict[str, Node]:
    """A cycle is added to `problems`, and broken so that the others are found too.

    One with an `inferred` edge is meant: that node reads the table as the last build left it.
    """
    nodes = dict(nodes)
    before = {
        key: [parent for parent in node.inputs if parent in nodes] for key, node in nodes.items()
    }
    # A failing test blocks the last of its models, which should be the one it is declared on.
    preferred = set()
    for node in nodes.values():
        if isinstance(node, TestNode) and node.owner in nodes and node.owner:
            others = [
                k for k in before[node.key] if k != node.owner and k not in before[node.owner]
            ]
            before[node.owner] += others
            preferred |= {(key, node.owner) for key in others}
    while True:
        try:
            return {key: nodes[key] for key in TopologicalSorter(before).static_order()}
        except CycleError as error:
            cycle = error.args[1]
            edges = list(pairwise(cycle))
            first, then = min(edges, key=lambda edge: (edge not in preferred, edge not in inferred))
            before[then].remove(first)
            if (first, then) in inferred:
                nodes[then] = _without_input(nodes[then], first)
            elif (first, then) not in preferred:
                message = f"these models read each other in a cycle: {' -> '.join(cycle)}"
                problems.append(
                    Problem(message, nodes[then].place, "Remove one of those references.")
                )


def _without_input(node: Node, key: str) -> Node:
    node = replace(node, inputs=tuple(parent for parent in node.inputs if parent != key))
    if isinstance(node, ModelNode):
        return replace(
            node, query=replace(node.query, volatile=f"it reads {key}, which follows it")
        )
    return node
