"""Methods that generate whole texts. They run on the host, before training, and not under jit."""
