"""The hosted server. It needs the `server` extra."""
