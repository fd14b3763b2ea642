"""Graphs in tessera-ops/1: building, loading and running them."""

from tessera.ops._describe import Certificate, Node, Port
from tessera.ops._graph import Graph
from tessera.ops._model import Model, kernel_sets
from tessera.ops._nodes import Tensor
from tessera.ops._session import Session

__all__ = ["Certificate", "Graph", "Model", "Node", "Port", "Session", "Tensor", "kernel_sets"]
