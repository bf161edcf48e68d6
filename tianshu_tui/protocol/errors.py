"""The errors that a user or the model reads. Each message names the cause and the next step."""

from typing import Literal


class TianshuError(Exception):
    """Shown to the user as it is, without a traceback."""


class ToolError(Exception):
    """Goes back to the model as the call's result."""


ProviderFault = Literal["auth", "balance", "rate_limit", "overflow", "unavailable", "rejected"]


class ProviderError(TianshuError):
    def __init__(self, fault: ProviderFault, message: str) -> None:
        super().__init__(message)
        self.fault = fault


class DemoWanted(Exception):
    """The user chose the demo over setting up a provider."""
