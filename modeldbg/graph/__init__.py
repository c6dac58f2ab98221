"""The model as its file stores it: one node per stored op, never rewritten, with lazy weights."""

from modeldbg.graph.model import Array, Dim, Family, Graph, Model, Node, Signature, Tensor, Value, overlay, unique_keys
from modeldbg.graph.quantisation import Quantisation

__all__ = [
    "Array",
    "Dim",
    "Family",
    "Graph",
    "Model",
    "Node",
    "Quantisation",
    "Signature",
    "Tensor",
    "Value",
    "overlay",
    "unique_keys",
]
