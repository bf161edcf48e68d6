"""Tianshu, a terminal coding agent."""

__version__ = "0.2.0"
