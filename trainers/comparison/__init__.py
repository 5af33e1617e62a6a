"""`launch.py compare`: whether a method helps, from paired runs that differ in nothing else."""
