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
        tags: It marks entities, and learns nothing but rows that have them.
    """

    module: str
    description: str
    updates: bool
    embeds: bool
    offline: bool = True
    tasks: tuple[str, ...] = (SINGLE_LABEL, MULTI_LABEL)
    tags: bool = False

    def learns(self, schema: Schema) -> bool:
        return schema.task_name in self.tasks and self.tags == bool(schema.entity_types)


FINETUNE, FROZEN, CONTRASTIVE = "finetune", "frozen", "contrastive"
SIGMOID, TAGGER = "sigmoid", "tagger"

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
    TAGGER: LearnerEntry(
        "textgraft.trainers.learners.tagger",
        "tunes an encoder to mark entities, and to tell each row's intent if it has one",
        updates=True,
        embeds=False,
        offline=False,
        tasks=(SINGLE_LABEL,),
        tags=True,
    ),
}


def default_learner(schema: Schema) -> str:
    """The one that `train` uses for rows of this kind."""
    if schema.entity_types:
        return TAGGER
    if not schema.multi_label:
        return CONTRASTIVE
    return SIGMOID if schema.texts == 1 else FINETUNE
