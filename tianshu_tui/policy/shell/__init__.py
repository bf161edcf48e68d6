"""Analysing shell commands."""
