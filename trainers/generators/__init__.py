"""Loads or fits the models that methods need."""
