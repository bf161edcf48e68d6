"""Decides what may run, what asks first and what is refused."""
