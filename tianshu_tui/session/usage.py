"""Adds up what the stored sessions of every folder have spent."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

from tianshu_tui.base.values import Value
from tianshu_tui.config.paths import find_repository_root
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.session.ledger import Charge, Ledger, PriceFunction
from tianshu_tui.session.log import SessionLog, Warn
from tianshu_tui.session.store import SessionStore


class ProjectCharge(Value):
    project: str
    charge: Charge


GROUPINGS: dict[str, Callable[[ProjectCharge], str]] = {
    "day": lambda it: time.strftime("%Y-%m-%d", time.localtime(it.charge.at)),
    "project": lambda it: it.project,
    "model": lambda it: it.charge.model,
}


def stored_charges(all_sessions: Path, since: float, pricer: PriceFunction, warn: Warn) -> Iterator[ProjectCharge]:
    """A subagent's requests are in its parent's log. Those that a fork has copied count once."""
    for folder in sorted(all_sessions.glob("*")):
        store, counted = SessionStore(folder, warn), set()
        launch = store.launch_folder()
        project = str(find_repository_root(launch) or launch) if launch else folder.name
        for session_id in store.ids():
            ledger, path = Ledger(pricer), folder / f"{session_id}.jsonl"
            try:
                if path.stat().st_mtime < since:
                    continue
                for record in SessionLog(path, warn).records.values():
                    ledger.add(record)
            except (OSError, TianshuError) as error:
                warn(f"Left out session {session_id}: {error}")
            keys = [(charge.at, charge.purpose, charge.model, charge.usage) for charge in ledger.charges]
            for charge, key in zip(ledger.charges, keys, strict=True):
                if charge.at >= since and key not in counted:
                    yield ProjectCharge(project, charge)
            counted.update(keys)
