"""Reads and writes users' files: CSV, TSV, JSONL, Parquet and xlsx."""
