"""The recipe of the parser that ships. docs/parser-model-card.md has its scores."""

from ..data.parsing.treebank import TreebankConfig
from .schema import ParserTrainingConfig

# MCTB is for scoring out of domain only, so it is never trained on.
CONFIGS = {
    "english_parser": ParserTrainingConfig(
        description="retrains the built-in parser on bracketed treebanks",
        treebank=TreebankConfig(
            test=("masc/blog", "masc/jokes"), silver=("gum_by/*",), ignore=("mctb/*",)
        ),
    )
}
