"""What one session leaves for the next. None of it needs a model request."""
