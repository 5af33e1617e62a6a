"""What each method does where a row has several labels or entities, or why it cannot work."""

import enum

from ..errors import UserError


class Labels(enum.Enum):
    """A method's rule for several labels a row."""

    KEPT = "keeps its source's labels"
    UNION = "gives the union of both rows' labels"
    SMOOTHED = "moves each label toward a half"
    INTERPOLATED = "interpolates each label by the mixing weight"
    TAUGHT = "takes the sigmoid of a teacher's logit for each label"
    OWN = "gives the labels that its own code does"
    BY_LENGTH = "weighs two rows' labels by their share of the words"
    ONE_CLASS = "assumes that each row has one class"


class Marks(enum.Enum):
    """A method's rule for rows that mark entities."""

    KEPT = "leaves every mention as it is"
    GRAFTED = "moves whole mentions with their phrases"
    EDITED = "edits mentions, and so needs some"
    OWN = "keeps them as far as its own code does"
    MIXED = "mixes two rows' vectors, so that a token has no one tag"
    REWRITTEN = "has a model write a new text, in which nothing says where the mentions are"
    TAUGHT = "takes labels from a classifier, which knows no tags"


WITHOUT_TAGS = (Marks.MIXED, Marks.REWRITTEN, Marks.TAUGHT)

ONE_CLASS_OPTIONS = ("same_class", "guidance", "count_guidance", "label_strength")
"""Options of our methods that work on a row's one class, unless they have their defaults."""


def refusal(name: str, rule: Labels) -> UserError:
    """For a method or an option whose rule is `BY_LENGTH` or `ONE_CLASS`."""
    start = f"{name} cannot work with several labels a row: it {rule.value}"
    if rule is Labels.BY_LENGTH:
        return UserError(
            f"{start}, which does not tell which labels those words carry. Use concat, or have a "
            f"teacher label the copies, as in {name}+relabel, with relabel's weight at 1."
        )
    return UserError(f"{start}. concat works, and so do methods that read no label, such as mlm.")


def entity_refusal(name: str, rule: Marks) -> UserError:
    """For a rule among `WITHOUT_TAGS`."""
    return UserError(
        f"{name} cannot work on rows with entities: it {rule.value}. Use mention_replace, "
        "mention_fill, or a method that edits words, such as eda or mlm."
    )


def needs_entities(name: str) -> UserError:
    return UserError(f"{name} edits the mentions of entities, and these rows mark none.")
