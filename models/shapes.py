"""The array types that the networks share. `packing` explains lanes and slots."""

from jaxtyping import Array, ArrayLike, Bool, Float, Int

Ids = Int[Array, "row token"]
Pooled = Float[Array, "row hidden"]
ClassScores = Float[Array, "row class"]
Hidden = Float[Array, "*shape hidden"]

States = Float[Array, "lane slot hidden"]
PerSlot = Int[ArrayLike, "lane slot"]
SlotMask = Bool[Array, "lane slot"]

# Attention's queries, the slots that each may read, and what is added to its scores.
Queries = Float[Array, "lane query hidden"]
Visible = Bool[Array, "lane query slot"]
Bias = Float[Array, "lane head query slot"]
