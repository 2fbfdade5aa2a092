"""Conversions between levels, and the pipelines."""
