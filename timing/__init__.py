"""Modelled time: a cycle model of vector functions, and an event model of pipes and memory."""
