"""The sidecar: `api` takes ops by POST and streams an `event_buffer` by SSE, to the clients that `guard` admits."""
