"""Synonyms from Princeton's WordNet, read with NLTK."""

import functools
import io
import logging
import os
import warnings
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ...augment.synonyms import Synonyms
from ...errors import UserError
from ...models.hf.tokenizer import Tokenizer
from ...words import split_words
from .base import Unavailable, download

log = logging.getLogger(__name__)

URL = "https://raw.githubusercontent.com/nltk/nltk_data/gh-pages/packages/corpora/wordnet.zip"
SHA256 = "cbda5ea6eef7f36a97a43d4a75f85e07fccbb4f23657d27b4ccbc93e2646ab59"
SYSTEM_FOLDERS = (
    "/usr/share/wordnet",
    "/usr/share/wordnet-3.0/dict",
    "/usr/local/WordNet-3.0/dict",
    "/usr/local/opt/wordnet/dict",
    "/opt/homebrew/opt/wordnet/dict",
)

_STOP_WORDS = """
    a an the this that these those each every either neither some any all both few more most much
    many other another such same own no not nor never none
    i me my mine myself we us our ours ourselves you your yours yourself yourselves he him his
    himself she her hers herself it its itself they them their theirs themselves one
    who whom whose which what when where why how
    am is are was were be been being have has had having do does did doing done
    will would shall should can could may might must ca wo sha ai don won haven
    and or but if so as than then because while until unless although though whether yet
    about above across after against along among around at before behind below between by down
    during for from in into like near of off on onto out over through to toward under up upon with
    within without again also even ever here there just now once only still too very
"""
STOP_WORDS = frozenset(_STOP_WORDS.split())


def load_synonyms(
    texts: Iterable[str], tokenizer: Tokenizer, *, wordnet: str | None = None
) -> Synonyms:
    """WordNet's synonyms for the words of `texts`, as far as `tokenizer` can write them.

    Args:
        wordnet: WordNet's folder, or NLTK's zip of it. By default it is found where the system or
            NLTK keeps it, or else downloaded once.
    """
    if isinstance(texts, str):
        raise UserError("load_synonyms takes a list of texts, not one string.")
    words = {text[start:end] for text in texts for start, end in split_words(text)}
    stop = {word for word in words if word.lower() in STOP_WORDS}
    return Synonyms.of(tokenizer, look_up(words, wordnet), stop)


def look_up(words: Iterable[str], wordnet: str | None) -> dict[str, list[str]]:
    """The other lemmas of each word's synsets, in lower case. Numbers and letters have none."""
    path = locate(wordnet)
    listed = {
        word: _synonyms(path, word.lower())
        for word in words
        if len(word) > 1 and word.replace("-", "").isalpha()
    }
    return {word: synonyms for word, synonyms in listed.items() if synonyms}


def locate(wordnet: str | None) -> Path:
    if wordnet is not None:
        if not _holds_wordnet(path := Path(wordnet).expanduser().resolve()):
            raise UserError(
                f"{wordnet} is not WordNet. Name the folder that holds index.noun, or NLTK's "
                "wordnet.zip."
            )
        return path
    if found := installed():
        return found
    try:
        return download(URL, SHA256, "WordNet 3.0, 11 MB under Princeton's licence")
    except Unavailable as error:
        raise UserError(
            f"{error} Install WordNet (Debian's wordnet-base, or `python -m nltk.downloader "
            "wordnet`), or name it with --wordnet (in training, --config.generator.wordnet)."
        ) from error


def installed() -> Path | None:
    import nltk

    places = [os.environ.get("WNSEARCHDIR"), *SYSTEM_FOLDERS]
    places += [f"{root}/corpora/wordnet{end}" for root in nltk.data.path for end in ("", ".zip")]
    return next((Path(p).resolve() for p in places if p and _holds_wordnet(Path(p))), None)


def _holds_wordnet(path: Path) -> bool:
    if not os.access(path, os.R_OK):
        return False
    if zipfile.is_zipfile(path):
        return zipfile.Path(path, "wordnet/index.noun").exists()
    return (path / "index.noun").is_file()


@functools.cache
def _synonyms(path: Path, word: str) -> list[str]:
    reader = _reader(path)
    if not (synsets := reader.synsets(word)):
        return []
    forms = {word, *(reader.morphy(word, kind) for kind in "nvar")}
    names = {name.lower().replace("_", " ") for synset in synsets for name in synset.lemma_names()}
    return sorted(names - forms)


@functools.cache
def _reader(path: Path) -> Any:
    import nltk
    from nltk.corpus.reader import WordNetCorpusReader

    class Reader(WordNetCorpusReader):
        """Does without two files that Debian's WordNet lacks, and that synonyms do not need."""

        def open(self, file: str) -> Any:
            if file == "lexnames":
                return io.StringIO("".join(f"{number} unnamed 0\n" for number in range(64)))
            return super().open(file)

        def map_wn(self, version: str = "wordnet") -> None:
            return None

    log.info(f"Synonyms come from the WordNet in {path}.")
    nltk.data.path.append(str(path if path.is_dir() else path.parent))  # NLTK reads nothing else.
    try:
        with warnings.catch_warnings(action="ignore"):  # It would miss the other languages.
            root = (
                str(path) if path.is_dir() else nltk.data.ZipFilePathPointer(str(path), "wordnet/")
            )
            return Reader(root, None)
    except Exception as error:  # NLTK's readers raise whatever their parsing does.
        raise UserError(f"Cannot read the WordNet in {path}: {error}") from error
