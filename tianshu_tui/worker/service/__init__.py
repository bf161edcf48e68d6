"""Runs the worker in the background, under the system's own service manager.

`lifecycle` installs, starts and stops the service through a `manager`: `systemd`, `launchd` or `windows`. The manager
runs `background`.
"""
