"""Offline augmentation, from text to text."""
