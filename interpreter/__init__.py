"""The reference engine and its sanitizer."""
