"""The process: its devices, cluster, signals and memory."""
