"""Keeps providers' keys out of the log and out of commands' environment."""

import os
import re

from tianshu_tui.base.masking import Masker
from tianshu_tui.config.credentials import Credentials
from tianshu_tui.providers.catalog import Catalog

_SECRET_HEADER = re.compile("auth|key|token|secret", re.IGNORECASE)


def hide_keys(catalog: Catalog, credentials: Credentials, masker: Masker) -> set[str]:
    """Masks the keys that are set or stored, and returns the variables that no command may inherit."""
    variables = {"TIANSHU_TOKEN", "TIANSHU_WORKER_TOKEN"}
    for endpoint in catalog.endpoints.values():
        variables.update(filter(None, [endpoint.key_env, *endpoint.key_variables]))
        for name, value in endpoint.headers.items():
            if _SECRET_HEADER.search(name):
                variables.update(re.findall(r"\$\{?(\w+)", value))
                masker.add_key(name, "" if "$" in value else value.rpartition(" ")[2])
    for variable in sorted(variables):
        masker.add_key(variable, os.environ.get(variable, ""))
    credentials.mask_file_secrets()
    # One key is often exported under several names.
    return variables | {name for name, value in os.environ.items() if masker.mask(value) != value}
