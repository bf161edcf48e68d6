"""The file, shell and web tools. Each is one input model and one function."""
