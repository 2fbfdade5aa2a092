"""Ops, types, layouts and their verifiers."""
