"""The client of a Tianshu server. A local run imports none of it.

- `account` and `login` find the server and keep a valid token, and `client` sends authenticated requests.
- `models` offers the server's models as one more provider. `turn` and `steps` carry a turn's requests to them.
- `task_client` is the API for tasks that run on workers, `task_engine` shows one in the app, and `task_text` words it.
"""
