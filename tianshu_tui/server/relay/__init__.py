"""Relays terminals and previews between a browser and a worker, which accepts no incoming connections.

`routes` and `hosts` ask the `broker` for a stream. It records a request in `dials`, and the worker opens a WebSocket
back, through a `bridge` if that reaches another replica. `forwarding` and `headers` proxy a preview's HTTP over it.
"""
