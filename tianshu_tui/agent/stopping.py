"""The exception that ends a turn before the model has finished."""

from tianshu_tui.protocol.entries import Outcome, TurnEnded


class TurnStopped(Exception):
    def __init__(self, outcome: Outcome, reason: str = "") -> None:
        super().__init__(reason)
        self.ending = TurnEnded(outcome, reason)
