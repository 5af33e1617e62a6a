"""The LSTMs and the CNN, which read whole words."""
