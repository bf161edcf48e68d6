"""The engine whose model requests go through a server. A local run imports none of it."""
