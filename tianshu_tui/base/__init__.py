"""Helpers that know nothing of the product, and import nothing else of ours.

`threads`, `cancellation` and `signals` support asyncio. `values`, `parsing`, `compact_json` and `atomic_write` define,
read and store data. The other files work on text.
"""
