"""The training loop that classifiers, generators and SCAN share."""
