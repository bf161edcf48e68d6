"""Passes the login in a repository's URL to git through a credential helper, to keep it off command lines."""

import re
from urllib.parse import unquote

_WITH_LOGIN = re.compile(r"(?i)(https?://)([^/]*)@([^/]*)(.*)")
_HELPER = """!f() { printf 'username=%s\\npassword=%s\\n' "$TIANSHU_GIT_USER" "$TIANSHU_GIT_PASSWORD"; }; f"""

GitSettings = list[tuple[str, str]]


def url_without_login(url: str) -> str:
    return parts.expand(r"\1\3\4") if (parts := _WITH_LOGIN.fullmatch(url)) else url


def login_attempts(url: str) -> list[tuple[GitSettings, dict[str, str]]]:
    """Returns git's settings and variables for each attempt. A lone user name has a saved password, or is a token."""
    if not (parts := _WITH_LOGIN.fullmatch(url)):
        return [([], {})]
    user, colon, password = map(unquote, parts[2].partition(":"))
    host = f"credential.{parts[1]}{parts[3]}"  # Naming the host keeps a redirect from getting the login.
    # The empty helper turns off the user's own, which would save the password.
    ours = [("credential.helper", ""), (f"{host}.helper", _HELPER)]
    given = ours, {"TIANSHU_GIT_USER": user, "TIANSHU_GIT_PASSWORD": password}
    return [given] if colon else [([(f"{host}.username", user)], {}), given]
