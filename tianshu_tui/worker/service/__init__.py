"""Runs the worker in the background, under the system's own service manager.

`lifecycle` controls the service through a `manager` (`systemd`, `launchd` or `windows`), which runs `background`.
"""
