"""Searching the project."""
