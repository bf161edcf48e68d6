"""The types that every layer shares. Nothing here imports the rest of Tianshu."""
