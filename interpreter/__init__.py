"""The engines and their sanitizer."""
