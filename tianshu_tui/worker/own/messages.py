"""What the child is sent besides ops. It goes over a pipe, where no command can read the token."""

from tianshu_tui.base.values import Tagged


class Begin(Tagged):
    """The first line."""

    folder: str  # The worktree, which is not there yet when the child starts.
    url: str
    token: str
    model: str
    continues: bool  # The worktree's last session.
    scripts: bool
    is_untouched: bool  # No agent has worked on these files.


class Renew(Tagged):
    """A new lease has a new token."""

    token: str
