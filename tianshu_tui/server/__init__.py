"""The team server, a FastAPI app that needs the `server` extra. A replica is one process of it.

`app` builds it, `guard` checks every request, and `database` and `schema` hold all that replicas share. `signin` and
`oidc` sign browsers in, and `oauth` terminals. `turn_routes` starts each `hosted_turn`, which talks to its terminal
through the `mailbox` and is charged to the `ledger`. `tasks/` queues work for workers, and `relay/` streams from them.
"""
