"""`launch.py augment` and `augment_data`: a table of rows, with augmented copies added."""
