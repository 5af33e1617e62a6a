"""A pretrained model's tokenizer, reduced to what batching needs.

transformers is imported only for a tokenizer that has no `tokenizer.json`, because the import takes
seconds. The peer tests check that our ids and logits match its own, for RoBERTa with
`add_prefix_space=True`.
"""

import dataclasses
import functools
import hashlib
import json
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import regex
import tokenizers
from jaxtyping import Bool

from ...errors import UserError
from ...words import UNSPACED
from .hub import auto_tokenizer, model_folder, tokenizer_digest

_CLITIC = regex.compile(r"(?i)n?['’]")


class Encoding(Protocol):
    """The pieces of one text, and where each starts and ends in it."""

    @property
    def ids(self) -> list[int]: ...

    @property
    def offsets(self) -> list[tuple[int, int]]: ...


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Tokenizer:
    """Splits text into pieces. A special token in the text, such as "[MASK]", is just text.

    Attributes:
        backend: Adds no special tokens, and neither pads nor truncates.
        single: The special tokens before and after one text.
        pair: The special tokens before, between and after two texts.
    """

    backend: tokenizers.Tokenizer
    single: tuple[list[int], ...]
    pair: tuple[list[int], ...]
    pad_id: int
    unknown_id: int
    mask_id: int | None

    @functools.cached_property
    def vocabulary(self) -> str:
        """A hash of the vocabulary, which is equal for tokenizers whose ids mean the same."""
        pieces = sorted(self.backend.get_vocab().items())
        return hashlib.sha256(json.dumps(pieces).encode()).hexdigest()[:12]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tokenizer) and self.vocabulary == other.vocabulary

    def __hash__(self) -> int:
        return hash(self.vocabulary)

    def __len__(self) -> int:
        return self.backend.get_vocab_size()

    def __repr__(self) -> str:
        return f"<tokenizer {self.vocabulary} of {len(self)} pieces>"

    def encode(self, texts: Sequence[str]) -> Sequence[Encoding]:
        # A lone surrogate, which JSON allows, cannot cross into Rust. Its stand-in keeps offsets.
        clean = [text.encode(errors="replace").decode() for text in texts]
        for literal in self.literals:
            clean = [text.replace(literal, f"({literal[1:]}") for text in clean]
        return self.backend.encode_batch(clean, add_special_tokens=False)

    @functools.cached_property
    def whole_words(self) -> Bool[np.ndarray, " vocabulary"]:
        """The pieces that, written out alone, read back as themselves.

        That leaves out special and unused tokens, "##ing", and fragments of a character.
        """
        read = self.encode(self.written)
        return np.array([back.ids == [i] != [self.unknown_id] for i, back in enumerate(read)])

    @functools.cached_property
    def written(self) -> list[str]:
        """Each piece as text."""
        decoded = self.backend.decode_batch([[i] for i in range(len(self))], False)
        return [text.strip() for text in decoded]

    @functools.cached_property
    def kinds(self) -> Bool[np.ndarray, "2 vocabulary"]:
        """The pieces that begin a word of letters or digits, and those that begin a clitic."""
        clitic = np.array([bool(_CLITIC.match(piece)) for piece in self.written])
        lettered = np.array([piece[:1].isalnum() for piece in self.written])
        return np.stack([lettered & ~clitic, clitic])

    @functools.cached_property
    def literals(self) -> list[str]:
        """The special tokens that are also ordinary pieces, as XLM-R's "<s>" is."""
        return [
            token.content
            for index, token in self.backend.get_added_tokens_decoder().items()
            if token.special
            and index in self.backend.encode(token.content, add_special_tokens=False).ids
        ]

    @functools.cached_property
    def continuations(self) -> frozenset[int]:
        """The pieces that cannot begin a word, since they would fuse with any word before them.

        WordPiece marks them, as in "##ing". Other tokenizers mark the space before a word
        instead, so there they are the pieces that begin with a bare letter or digit.
        """
        if prefix := getattr(self.backend.model, "continuing_subword_prefix", None):
            start = regex.escape(prefix)
        elif isinstance(self.backend.decoder, tokenizers.decoders.ByteLevel):
            start = "[a-zA-Z0-9]"
        else:
            start = rf"(?!{UNSPACED})\w"
        continues = regex.compile(start).match
        return frozenset(i for piece, i in self.backend.get_vocab().items() if continues(piece))


def load_tokenizer(name: str) -> Tokenizer:
    """The tokenizer of the model `name`, a hub name or a folder.

    >>> tokenizer = data.load_tokenizer("google-bert/bert-base-uncased")  # doctest: +SKIP
    >>> tokenizer.encode(["Unfunny"])[0].tokens  # doctest: +SKIP
    ['un', '##fu', '##nn', '##y']
    """
    return _loaded(name, tokenizer_digest(name))


@functools.cache
def _loaded(name: str, files: str) -> Tokenizer:
    """A digest of its `files` is part of the cache key, as a folder's model can be replaced."""
    tokenizer = _of_backend(load_backend(name))
    if not all((*tokenizer.single, *tokenizer.pair)) or tokenizer.unknown_id < 0:
        raise UserError(f"The tokenizer of {name} has other special tokens than BERT or RoBERTa.")
    return tokenizer


def as_tokenizer(given: Any) -> Tokenizer:
    """Converts a tokenizer of the library tokenizers or transformers, without changing it."""
    if isinstance(given, Tokenizer):
        return given
    if not isinstance(getattr(given, "backend_tokenizer", given), tokenizers.Tokenizer):
        raise UserError(
            "A tokenizer is what data.load_tokenizer returns, a tokenizers.Tokenizer, or a fast "
            f"tokenizer of transformers, not {type(given).__name__}."
        )
    return _converted(given, len(given) if hasattr(given, "__len__") else given.get_vocab_size())


@functools.lru_cache(maxsize=4)
def _converted(given: Any, size: int) -> Tokenizer:
    """`size` is part of the cache key, so a tokenizer that has gained tokens is converted again."""
    backend = getattr(given, "backend_tokenizer", given)
    known = {
        name: getattr(given, f"{name}_token_id", None) for name in ("pad", "unk", "mask", "eos")
    }
    known["pad"] = (backend.padding or {}).get("pad_id") if known["pad"] is None else known["pad"]
    return _of_backend(_plain(tokenizers.Tokenizer.from_str(backend.to_str())), **known)


def _of_backend(backend: tokenizers.Tokenizer, **known: int | None) -> Tokenizer:
    """Special ids that are not `known` are found by their usual names."""
    if isinstance(backend.pre_tokenizer, tokenizers.pre_tokenizers.ByteLevel):
        # Otherwise a first word has pieces of its own, which give it away when it is moved.
        backend.pre_tokenizer.add_prefix_space = True
        if hasattr(backend.post_processor, "trim_offsets"):
            backend.post_processor.trim_offsets = False  # It would trim that space off the word.

    def frame(encoding: tokenizers.Encoding) -> tuple[list[int], ...]:
        """The special tokens around the texts."""
        seen: set[int] = set()
        gaps: list[list[int]] = [[] for _ in range(encoding.n_sequences + 1)]
        for index, text in zip(encoding.ids, encoding.sequence_ids, strict=True):
            if text is None:
                gaps[len(seen)].append(index)
            else:
                seen.add(text)
        return tuple(gaps)

    def find(*names: str) -> int | None:
        ids = (
            x for n in names for x in (known.get(n), _special(backend, f"[{n.upper()}]", f"<{n}>"))
        )
        return next((index for index in ids if index is not None), None)

    pad_id, unknown_id = find("pad", "eos", "unk"), find("unk")
    if pad_id is None:
        raise UserError("The tokenizer has no token for padding. Give it one, such as [PAD].")
    unknown_id = -1 if unknown_id is None else unknown_id
    single, pair = frame(backend.encode("a")), frame(backend.encode("a", "b"))
    return Tokenizer(backend, single, pair, pad_id, unknown_id, find("mask"))


def _special(backend: tokenizers.Tokenizer, *names: str) -> int | None:
    """MPNet's vocabulary has both BERT's and RoBERTa's names, and declares those that it uses."""
    known = [index for index in map(backend.token_to_id, names) if index is not None]
    declared = [index for index in known if index in backend.get_added_tokens_decoder()]
    return next(iter(declared or known), None)


def load_backend(name: str) -> tokenizers.Tokenizer:
    """The model's `tokenizers.Tokenizer`, set to neither pad, truncate nor match special tokens."""
    folder = model_folder(name)
    if not any(any(folder.glob(files)) for files in ("tokenizer.json", "vocab.*", "*.model")):
        raise UserError(f"{name} has no tokenizer: it needs tokenizer.json or a vocab file.")
    try:
        if (folder / "tokenizer.json").exists():  # This spares the seconds of an import.
            backend = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
        else:
            backend = auto_tokenizer(folder).backend_tokenizer
    except Exception as error:  # The Rust library raises nothing narrower.
        raise UserError(f"Cannot load the tokenizer of {name}: {error}") from error
    return _plain(backend)


def _plain(backend: tokenizers.Tokenizer) -> tokenizers.Tokenizer:
    backend.no_padding()
    backend.no_truncation()
    backend.encode_special_tokens = True
    return backend


def check_size(name: str, pieces: int, rows: int) -> None:
    """JAX would not raise on an id past the end of the word table."""
    if pieces > rows:
        raise UserError(
            f"The tokenizer of {name} has {pieces} pieces, but its word table has only {rows} "
            "rows. They do not belong together."
        )
