"""`tianshu doctor`: `checks` tests this machine, and `packages` installs missing tools."""
