"""Installs and updates Tianshu from a server's signed releases.

`installer` does a first install, and `updating` checks a `manifest` and does later ones. Both use `building` to make an
`installation`. The install scripts import `installer` straight from the wheel, before any dependency is there, so it
and what it imports (`installation`, `building`, `shell_path`) use only the standard library.
"""
