"""The file, shell and web tools. Each file has an input model and a function that turns it into an `Action`."""
