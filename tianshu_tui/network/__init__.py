"""Outgoing connections.

- `client` makes every httpx client, on httpx's own transport. `failures` rewords what that transport raises.
- `addresses` parses URLs and picks the proxy for each, and `tls` decides which certificates are trusted.
- `dialling` and `socks` open raw connections by the same rules, for the sandbox's proxy and for WebSockets.
- `errors` holds the causes of failure that both kinds of connection report.
"""
