"""The tokenizer of a model that generates text: text to ids, and back."""

import dataclasses
import functools
import warnings
from collections.abc import Callable, Mapping

from ...errors import UserError
from ..hf.hub import auto_tokenizer, model_folder, read_config
from ..hf.tokenizer import check_size, load_backend

_MASK = "<mask>"


@dataclasses.dataclass(frozen=True, eq=False)
class GenerationTokenizer:
    """A special token in a text is just text.

    Attributes:
        specials: The special tokens, by id.
        start: What the decoder reads first.
        opening: What a text begins with: BART's "<s>", and otherwise nothing.
        end: What a text ends with.
    """

    split: Callable[[str], list[int]]
    decode: Callable[[list[int]], str]
    size: int
    specials: Mapping[int, str]
    start: int
    opening: list[int]
    end: int

    def encode(self, text: str) -> list[int]:
        return self.split(text.encode(errors="replace").decode())  # A lone surrogate has no id.

    @functools.cached_property
    def mask(self) -> int:
        for index, token in self.specials.items():
            if token == _MASK:
                return index
        raise UserError(f"This model's tokenizer has no {_MASK}, so it cannot restore words.")

    def reads(self, text: str) -> bool:
        """Whether it has pieces for all of `text`. T5 has none for emoji or Chinese, say."""
        return not any(index in self.specials for index in self.encode(text))


@functools.cache
def load_generation_tokenizer(name: str) -> GenerationTokenizer:
    """The tokenizer of the model `name`, a hub name or a folder."""
    folder, config = model_folder(name), read_config(name)
    split: Callable[[str], list[int]]
    if any(folder.glob("*.spm")) and not (folder / "tokenizer.json").exists():  # Marian's files
        try:
            with warnings.catch_warnings(action="ignore"):  # It asks for an optional normaliser.
                slow = auto_tokenizer(folder, split_special_tokens=True)
        except Exception as error:  # SentencePiece raises nothing narrower.
            raise UserError(f"Cannot load the tokenizer of {name}: {error}") from error
        added, size = slow.added_tokens_decoder, len(slow)
        split, decode = functools.partial(slow.encode, add_special_tokens=False), slow.decode
    else:
        fast = load_backend(name)
        added, size = fast.get_added_tokens_decoder(), fast.get_vocab_size()
        split = lambda text: fast.encode(text, add_special_tokens=False).ids  # noqa: E731
        decode = functools.partial(fast.decode, skip_special_tokens=False)
    check_size(name, size, config["vocab_size"])
    if (end := config.get("eos_token_id")) is None:
        raise UserError(f"The config.json of {name} lacks the key 'eos_token_id'.")
    specials = {index: token.content for index, token in added.items() if token.special}
    fallback = config.get("pad_token_id", 0) if config["model_type"] == "t5" else end
    start = config.get("decoder_start_token_id")
    opening = [config["bos_token_id"]] if config["model_type"] == "bart" else []
    return GenerationTokenizer(
        split, decode, size, specials, fallback if start is None else start, opening, end
    )
