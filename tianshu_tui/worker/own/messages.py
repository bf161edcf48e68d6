"""The messages that the child is sent in addition to ops. They go over a pipe, where no command can read the token."""

from tianshu_tui.base.values import Tagged


class Begin(Tagged):
    """The first message, which starts the engine."""

    folder: str  # The worktree, which is not there yet when the child starts.
    url: str
    token: str
    model: str
    continues: bool  # Whether to continue the worktree's last session.
    scripts: bool
    is_untouched: bool  # No agent has worked on these files.
    grants_file: str = ""


class Renew(Tagged):
    """A new lease has a new token."""

    token: str
