"""One long session through the real command, with everything going wrong that can. Linux only."""
