"""The array types that the networks share. `packing` explains lanes and slots.

Throughout the package, jaxtyping annotations name their axes as follows.

    row, token: The rows of a batch, and the tokens of a row, padding included.
    text: The one or two texts of a row.
    word, piece, span, fence: Words, the tokens of a word, phrases, and the gaps between words.
    lane, slot: The packed sequences of a `Layout`, and the positions in one.
    class, hidden, vocabulary: Labels, features and token ids.
    beam, step, query: A row's beams, the tokens generated so far, and the tokens that one call
        attends from.
    micro, group: Micro-batches, and any leading axes that are packed separately.
"""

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
