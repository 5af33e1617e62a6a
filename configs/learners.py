"""The table of learners: the ways to learn a classifier, by the names `config.learner` takes."""

from typing import NamedTuple

from ..data.examples import MULTI_LABEL, SINGLE_LABEL, Schema


class LearnerEntry(NamedTuple):
    """A row of the table.

    Attributes:
        module: Implements `trainers.learners.base.Learner`. It is imported at first use.
        updates: It makes gradient updates, so it reads `config.train` and writes checkpoints.
        embeds: It embeds whole texts with a pretrained sentence encoder. In a comparison, that is
            `--frozen-model`.
        offline: It takes all augmentation as text, from `TrainingData.copies`.
        tasks: Those that it can learn.
    """

    module: str
    description: str
    updates: bool
    embeds: bool
    offline: bool = True
    tasks: tuple[str, ...] = (SINGLE_LABEL, MULTI_LABEL)


FINETUNE, FROZEN, CONTRASTIVE, SIGMOID = "finetune", "frozen", "contrastive", "sigmoid"

LEARNERS = {
    FINETUNE: LearnerEntry(
        "textgraft.trainers.learners.finetune",
        "trains all of the model's weights",
        updates=True,
        embeds=False,
        offline=False,
    ),
    FROZEN: LearnerEntry(
        "textgraft.trainers.learners.linear_probe",
        "fits a logistic regression on a frozen sentence encoder",
        updates=False,
        embeds=True,
    ),
    CONTRASTIVE: LearnerEntry(
        "textgraft.trainers.learners.contrastive",
        "tunes a sentence encoder to group each class's rows, then fits a logistic regression",
        updates=True,
        embeds=True,
        tasks=(SINGLE_LABEL,),
    ),
    SIGMOID: LearnerEntry(
        "textgraft.trainers.learners.sigmoid",
        "for several labels a row, tunes a sentence encoder against the labels' names",
        updates=True,
        embeds=True,
        offline=False,
        tasks=(MULTI_LABEL,),
    ),
}


def default_learner(schema: Schema) -> str:
    """The one that `train` uses for rows of this kind."""
    if not schema.multi_label:
        return CONTRASTIVE
    return SIGMOID if schema.texts == 1 else FINETUNE
