"""The terminal's end of a turn, by hand."""

import secrets

from tianshu_tui.base.compact_json import dumps
from tianshu_tui.protocol.entries import Prefix, UserMessage
from tianshu_tui.protocol.remote import KEY_HEADER, Step

SESSION = "/api/cli/sessions/s1"


PREFIX = Prefix("Be brief.", ())


def first_step(*images, model="team/coder"):
    return dumps(Step(1, model, prefix=PREFIX, messages=(UserMessage("Hello", images),)))


def terminal_of(member, key=None):
    client = member.server.client(member.token)
    client.headers[KEY_HEADER] = key or secrets.token_hex(32)
    return client
