"""The turn loop and the tool pipeline."""
