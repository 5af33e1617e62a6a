"""Finds and reads a Hugging Face checkpoint's files."""
