"""A pytree as a plain list of its leaves, which a compiled program takes five times as quickly.

Flattening the NNX modules of BERT-base at every call takes longer than a GPU's step, so the loop
flattens them once.
"""

import dataclasses
from typing import Any

import jax


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class _Flat:
    leaves: list[Any]
    structure: Any = dataclasses.field(metadata={"static": True})


def flat(tree: Any) -> Any:
    """Walking BERT-base's NNX modules at every call would take longer than a GPU's step."""
    return _Flat(*jax.tree.flatten(tree))


def whole(tree: Any) -> Any:
    """`tree`, with each `flat` in it undone."""

    def undone(node: Any) -> Any:
        return jax.tree.unflatten(node.structure, node.leaves) if isinstance(node, _Flat) else node

    return jax.tree.map(undone, tree, is_leaf=lambda node: isinstance(node, _Flat))
