"""The result of one check of the machine or the model."""

from tianshu_tui.base.values import Value

OK, MISSING, PROBLEM = "ok", "missing", "problem"


class Finding(Value):
    state: str
    detail: str  # It includes the fix, unless the state is OK.
