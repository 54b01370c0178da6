"""Put nodes in an order in which each follows its inputs."""

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from duckflow.core.errors import Problem
from duckflow.core.graph import Node, TestNode


def ordered(nodes: Mapping[str, Node], problems: list[Problem]) -> dict[str, Node]:
    """A cycle is added to `problems`, and broken so that the others are found too."""
    before = {key: [each for each in node.inputs if each in nodes] for key, node in nodes.items()}
    # A test holds back the last of its models, and that had best be the one it is declared on.
    wishes = set()
    for node in nodes.values():
        if isinstance(node, TestNode) and node.owner in nodes and node.owner:
            wished = [
                k for k in before[node.key] if k != node.owner and k not in before[node.owner]
            ]
            before[node.owner] += wished
            wishes |= {(key, node.owner) for key in wished}
    while True:
        try:
            return {key: nodes[key] for key in TopologicalSorter(before).static_order()}
        except CycleError as error:
            cycle = error.args[1]
            edges = list(pairwise(cycle))
            first, then = next((edge for edge in edges if edge in wishes), edges[0])
            before[then].remove(first)
            if (first, then) not in wishes:
                message = f"these models read each other in a cycle: {' -> '.join(cycle)}"
                problems.append(
                    Problem(message, nodes[then].place, "Remove one of those references.")
                )
