"""`tianshu doctor`: `checks` tests this machine, `live` tests the model, and `packages` installs missing tools."""
