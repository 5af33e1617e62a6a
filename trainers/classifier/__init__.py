"""Trains a classifier with one of the learners, saves it, and predicts with it."""
