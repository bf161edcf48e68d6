"""Whether searches go to the small model of the session's own provider."""

from msgspec import Struct

from tianshu_tui.providers.catalog import Model


class SearchModel(Struct):
    is_small: bool  # /agents changes this while the engine runs.

    def instead_of(self, own: Model) -> str | None:
        return small_model_for(own) if self.is_small else None


def small_model_for(own: Model) -> str | None:
    small = own.endpoint.small_model
    return f"{own.endpoint.name}/{small}" if small and small != own.id else None
