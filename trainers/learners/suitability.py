"""Refuses a learner, or a setting of one, that cannot work on a task's rows."""

from ...configs.learners import FINETUNE, FROZEN, LEARNERS, TAGGER, default_learner
from ...configs.schema import Config
from ...data.examples import Examples
from ...errors import UserError

_WITHOUT_ENTITIES = "--config.data.entities=false"


def check_learner(config: Config, rows: Examples, *, has_teacher: bool) -> None:
    schema, name = rows.schema, config.learner
    check_without_labels(config, rows)
    if schema.entity_types and schema.multi_label:
        raise UserError(
            "These rows have both entities and several labels each, and no learner takes both. To "
            f"learn the labels alone, set {_WITHOUT_ENTITIES}."
        )
    if not LEARNERS[name].learns(schema):
        has = "several labels each" if schema.multi_label else "one label each"
        remedy = f"Use --learner {default_learner(schema)}"
        if schema.entity_types:
            has = "entities"
            remedy += f", or to learn only their intents, set {_WITHOUT_ENTITIES}"
        elif name == TAGGER:
            has += " and no entities"
        raise UserError(f"These rows have {has}, which the {name} learner cannot learn. {remedy}.")
    if config.model.depth and not LEARNERS[name].tags:
        raise UserError(f"config.model.depth is for a tagger. The {name} learner uses all layers.")
    if schema.entity_types:
        if config.class_weights:
            raise UserError("Class weights are for a classifier. Leave out --class-weights.")
        if config.generator.judge:
            raise UserError("A judge reads a row's label, and cannot check its entities.")
        if rows.unlabelled:
            raise UserError("A tagger does not learn from unlabelled rows. Leave them out.")
    if schema.multi_label:
        if config.class_weights:
            raise UserError(
                "Class weights are for one label a row. With several, a rare label gets a "
                "threshold of its own instead. Leave out --class-weights."
            )
        if rows.unlabelled and not (has_teacher and name == FINETUNE):
            raise UserError(
                "With several labels a row, only a student learns from unlabelled rows, which its "
                "teacher labels. Leave them out, or give --student NAME."
            )


def check_without_labels(config: Config, rows: Examples) -> None:
    """Raises if no row has a label, and the config needs more than the label names."""
    if rows:
        return
    start = "No training row has a label, and from label names alone"
    if rows.schema.multi_label or rows.schema.texts == 2:
        raise UserError(f"{start} only one label for each single text can be learnt.")
    if config.learner != FROZEN or config.augment.method != "none":
        raise UserError(
            f"{start} only the frozen learner can start. Leave out --learner, --method and "
            "--student until some rows are labelled."
        )
    if not (rows.unlabelled and rows.schema.descriptions):
        raise UserError(f"{start} a model needs --config.data.use_unlabelled=true.")
