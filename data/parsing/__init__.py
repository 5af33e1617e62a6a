"""Rows of text to word spans with categories: one interface, three backends, one cache."""

from .backends import ParserConfig, parse_examples, parse_texts
from .parse import Parse, Span

__all__ = ["Parse", "ParserConfig", "Span", "parse_examples", "parse_texts"]
