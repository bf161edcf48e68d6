"""Talks to model providers.

- `catalog` and `prices` describe the providers and models, and `models` routes each request to its model.
- `environment` applies the vendors' own variables, and `keys` finds a key.
- `connect` streams one model's reply and retries. It sends through `http`, and `failures` classifies what goes wrong.
- `encoder` and `reader` are the base classes of the three protocols: `chat`, `messages` and `responses`.
  `forms` lists what only some servers want; `think_tags` and `repetition` look at the streamed text.
- `signin`, `oauth_callback` and `tokens` handle OAuth. `discovery` lists a provider's models during setup.
"""
