"""What the model is sent: the frozen prefix, the conversation and its notices."""
