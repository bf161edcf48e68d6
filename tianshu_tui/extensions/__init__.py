"""What users plug in."""
