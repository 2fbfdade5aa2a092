"""Chips as frozen data."""
