"""Runs without the full screen: plain text, one JSON object, or a stream of JSON events."""
