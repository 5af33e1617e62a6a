"""Splits raw text into words and sentences, as character offsets, so that the text is never lost.

Words follow the Penn Treebank: punctuation and clitics stand alone ("did", "n't"). A hyphenated
compound, number, address or emoji is one word, and so is each character of an unspaced script.
"""

import itertools

import regex

UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
"""Matches one of their characters, in the syntax of the `regex` package."""


Offsets = tuple[int, int]

MARKS = ".,!?;:"
"""What AEDA inserts, and so what every word vocabulary has."""

_LETTER = rf"[[\p{{L}}\p{{N}}\p{{M}}_]--{UNSPACED}]"
_CLITIC = rf"(?i:n['’]t|['’](?:s|m|d|re|ve|ll))(?!{_LETTER})"
_STEM = rf"{_LETTER}(?:(?!{_CLITIC}){_LETTER})*"
_ABBREVIATIONS = (
    "mr|mrs|ms|dr|prof|st|mt|jr|sr|gen|gov|sen|rep|rev|lt|col|sgt|capt|vs|etc|inc|corp|ltd|co|"
    "dept|ave|blvd|approx|jan|feb|aug|sept|oct|nov|dec"
)
_WORD = regex.compile(
    rf"""
      [a-zA-Z]++(?!\S)                              # most words, spared the tests below
    | (?:https?://|www\.)[^\s<>"]*[\w/]             # a web address
    | \w[\w.+\-]{{0,63}}@\w[\w\-]*(?:\.[\w\-]+)+    # an e-mail address
    | </?[a-zA-Z]{{1,10}}\s?/?>                     # a bare HTML tag
    | {_CLITIC}
    | (?:[a-zA-Z]\.){{2,8}}(?!{_LETTER})            # U.S., e.g.
    | (?:(?i:{_ABBREVIATIONS})|[A-HJ-Z])\.(?=\s+\S|,)
    | [:;=][\-o']?[()DPp](?!{_LETTER})              # an emoticon
    | [\#@]?{_STEM}(?:(?!{_CLITIC})(?:[\-/&'’]|(?<=\d)[.,:](?=\d)){_STEM})*
    | \.{{2,}} | -{{2,}} | [!?]+ | `` | '' | \*+ | =+
    | (?=\S)\X
    """,
    regex.VERBOSE | regex.VERSION1,
)
_FULL_STOP = regex.compile(r"\.|[!?]+|[。！？।]")
_CLOSER = regex.compile(r"""["'”’)\]]|''""")
_BREAK_TAG = regex.compile(r"</?(?:br|p)\s?/?>", regex.IGNORECASE)


def split_words(text: str) -> list[Offsets]:
    """Where each word starts and ends. Every character but white space is in exactly one."""
    return [match.span() for match in _WORD.finditer(text)]


def split_on_spaces(text: str) -> list[Offsets]:
    """The words of text that is already tokenised."""
    return [match.span() for match in regex.finditer(r"\S+", text)]


def split_sentences(text: str, words: list[Offsets]) -> list[range]:
    """The words of each sentence, by index."""
    starts: list[int] = []
    stop, previous, capitalised = "", "", False  # `stop` is a full stop and what closes after it.
    for index, (start, end) in enumerate(words):
        word, gap = text[start:end], text[words[index - 1][1] : start] if index else ""
        small, stops = word[0].islower(), bool(_FULL_STOP.fullmatch(word))
        closes = bool(stop and _CLOSER.fullmatch(word)) and (not gap or word in ("''", ")"))
        # A small letter goes on after a wrapped line, in "example.com", and in "Why?" he asked.
        new_line = gap.count("\n") > 1 or ("\n" in gap and not small)
        goes_on = (
            stops
            or closes
            or word in ",;:"
            or (small and (not gap or (capitalised and stop != ".")))
        )
        tag = _BREAK_TAG.fullmatch(word) or _BREAK_TAG.fullmatch(previous)
        if index == 0 or new_line or tag or (stop and not goes_on):
            starts.append(index)
            capitalised = not small
        stop, previous = word if stops else stop + word if closes else "", word
    return _ranges(starts, len(words))


def split_lines(text: str, words: list[Offsets]) -> list[range]:
    """The words of each line, by index: the sentences of text that is already tokenised."""
    starts = [
        index
        for index, (start, _) in enumerate(words)
        if index == 0 or "\n" in text[words[index - 1][1] : start]
    ]
    return _ranges(starts, len(words))


def _ranges(starts: list[int], end: int) -> list[range]:
    return list(itertools.starmap(range, itertools.pairwise([*starts, end])))
