"""Where datasets come from: folders, the Hugging Face hub, TFDS and GitHub."""
