"""The classes of the generative methods, under their public names. The code is in `generative`."""

from .generative.back_translation import BackTranslation
from .generative.bart import BartSpan, BartWord
from .generative.gpt2_context import Gpt2Context
from .generative.gpt3mix import Gpt3Mix

__all__ = ["BackTranslation", "BartSpan", "BartWord", "Gpt2Context", "Gpt3Mix"]
