"""The views that readers have now. Each changes the moment that a table under it does."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from duckflow.core.fingerprint import Fingerprint
from duckflow.core.graph import Graph, ModelNode, reach


class PublishedViews:
    """They read what they were built from, whatever their SQL has become since."""

    def __init__(self, graph: Graph, fingerprints: Mapping[str, Fingerprint]) -> None:
        self._graph = graph
        self._fingerprints = {
            k: t for k, t in fingerprints.items() if k in graph.nodes and _shows_inputs(t)
        }
        self.inputs = {
            key: [parent for parent in fingerprint.inputs if parent in graph.nodes]
            for key, fingerprint in self._fingerprints.items()
        }
        self._readers = defaultdict(list)
        for view, parents in self.inputs.items():
            for parent in parents:
                self._readers[parent].append(view)

    def above(self, keys: Iterable[str]) -> set[str]:
        """The views that show these relations, and those of the relations that are views."""
        return reach(keys, lambda key: self._readers.get(key, ())) & self.inputs.keys()

    def under(self, keys: Iterable[str]) -> set[str]:
        """Those of the keys that are views, and the views, tables and sources that they show."""
        return reach(self.inputs.keys() & keys, lambda key: self.inputs.get(key, ()))

    def is_edited(self, key: str) -> bool:
        return self._fingerprints[key].definition != self._graph.nodes[key].definition

    def can_refresh(self, key: str) -> bool:
        """Whether making the view again would only fit it to its inputs as they are now."""
        node = self._graph.nodes[key]
        if key not in self._fingerprints or not isinstance(node, ModelNode):
            return False
        is_plain = node.is_view and not (node.hooks or node.query.template)
        return is_plain and not self.is_edited(key) and not self._fingerprints[key].drift


def _shows_inputs(fingerprint: Fingerprint) -> bool:
    """A source that is declared over a model's table stands for that table."""
    return (
        fingerprint.is_view
        if fingerprint.kind == "model"
        else fingerprint.kind == "source" and not fingerprint.ref
    )
