"""Ops by POST and events by SSE, on loopback."""
