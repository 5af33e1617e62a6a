"""The methods that edit a batch under jit, each in a file of its name."""
