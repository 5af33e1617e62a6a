"""The table of learners: the ways to learn a classifier, by the names `config.learner` takes."""

from typing import NamedTuple


class LearnerEntry(NamedTuple):
    """A row of the table.

    Attributes:
        module: Implements `trainers.classifier.learner.Learner`. It is imported at first use.
        updates: It makes gradient updates, so it reads `config.train` and writes checkpoints.
        embeds: It embeds whole texts with a pretrained sentence encoder. In a comparison, that is
            `--frozen-model`.
    """

    module: str
    description: str
    updates: bool
    embeds: bool

    @property
    def offline(self) -> bool:
        """Whether it takes all augmentation as text, from `TrainingInputs.copies`."""
        return self.embeds or not self.updates


FINETUNE, FROZEN = "finetune", "frozen"

LEARNERS = {
    FINETUNE: LearnerEntry(
        "textgraft.trainers.classifier.finetune",
        "trains all of the model's weights",
        updates=True,
        embeds=False,
    ),
    FROZEN: LearnerEntry(
        "textgraft.trainers.classifier.linear_probe",
        "fits a logistic regression on a frozen sentence encoder",
        updates=False,
        embeds=True,
    ),
}
