"""Support for `web_fetch`: `addresses` decides which IP addresses it may reach, and `markdown` converts pages."""
