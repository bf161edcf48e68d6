"""Times the server's pages in Chromium."""

from contextlib import ExitStack

import psutil
from playwright.sync_api import Error, sync_playwright

from benchmarks.wide.timing import Failed, in_shell, spent
from tests.support.browser import FLAGS
from tests.support.programs import require
from tianshu_tui.server import accounts, tokens


class Browser(ExitStack):
    def __init__(self, world):
        super().__init__()
        self._world = world
        others = set(psutil.Process().children())
        chromium = self.enter_context(sync_playwright()).chromium
        (self._driver,) = set(psutil.Process().children()) - others
        browser = self.enter_context(chromium.launch(executable_path=require("chromium"), args=FLAGS))
        self._tab = browser.new_page()
        self._tab.goto(f"{world.server.url}/health")

    def time(self, row):
        """Its CPU is the server's and the browser's."""
        for earlier in row.after:
            in_shell(earlier, self._world)
        server, user = self._world.server, getattr(self._world, row.place).user
        account = server.database.transact(accounts.named, user)
        secret = server.database.transact(tokens.issue, "browser", account.id, tokens.HOUR)
        self._tab.context.add_cookies([{"name": "tianshu", "value": secret, "url": server.url}])
        url = server.url + row.path.format(w=self._world)
        self._tab.goto(f"{server.url}/health")  # The last page stops polling.
        began = self._now()
        try:
            self._tab.goto(url)
            self._tab.wait_for_selector(row.until)
        except Error as error:
            raise Failed(f"{error}\n{self._tab.inner_text('body')[-1000:]}") from None
        return self._now() - began

    def _now(self):
        return spent(psutil.Process(self._world.server.process.pid), self._driver.children(recursive=True))
