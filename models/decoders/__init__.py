"""The Transformers that generate text, and their decoding."""
