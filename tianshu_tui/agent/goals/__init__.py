"""Goals, the evidence that checks passed, and the stop on loops."""
