"""Which node makes each tensor of a model, and which nodes read it."""

from collections import defaultdict

from tessera.importers.onnx.extension import Body, OnnxNode


class Wiring:
    def __init__(self, body: Body) -> None:
        self.body = body
        self.makers = {name: node for node in body.nodes for name in node.outputs if name}
        self.readers: dict[str, list[OnnxNode]] = defaultdict(list)
        for node in body.nodes:
            for name in dict.fromkeys(node.reads):
                self.readers[name].append(node)

    def only_reader(self, name: str) -> OnnxNode | None:
        """The one node that reads a tensor's elements, if no output does."""
        readers = [node for node in self.readers[name] if node.kind != "Shape"]
        return readers[0] if len(readers) == 1 and name not in self.body.outputs else None

    def made_by(self, name: str, kind: str) -> OnnxNode | None:
        maker = self.makers.get(name)
        return maker if maker and maker.kind == kind else None
