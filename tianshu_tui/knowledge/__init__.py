"""What Tianshu knows of a project beyond the conversation."""
