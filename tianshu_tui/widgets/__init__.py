"""The parts of the screen. A widget renders events and posts intents; it calls no model, file or shell."""
