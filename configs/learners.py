"""The table of learners: the ways to learn a classifier, by the names `config.learner` takes."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class LearnerEntry(NamedTuple):
    """A row of the table.

    Attributes:
        module: Implements `trainers.classifier.learner.Learner`. It is imported at first use.
        updates: It makes gradient updates, so it reads `config.train` and writes checkpoints.
        embeds: It embeds whole texts with a pretrained sentence encoder. In a comparison, that is
            `--frozen-model`.
        schedule: The fields of `config.train` that suit it, where those of fine-tuning do not.
    """

    module: str
    description: str
    updates: bool
    embeds: bool
    schedule: Mapping[str, Any] = {}

    @property
    def offline(self) -> bool:
        """Whether it takes all augmentation as text, from `TrainingInputs.copies`."""
        return self.embeds or not self.updates


FINETUNE, FROZEN, CONTRASTIVE = "finetune", "frozen", "contrastive"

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
    CONTRASTIVE: LearnerEntry(
        "textgraft.trainers.classifier.contrastive",
        "tunes a sentence encoder to group each class's rows, then fits a logistic regression",
        updates=True,
        embeds=True,
        schedule={"batch_size": 32, "epochs": 3, "min_steps": 20, "learning_rate": 1e-4},
    ),
}
