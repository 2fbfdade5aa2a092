"""Reading programs, with source locations."""
