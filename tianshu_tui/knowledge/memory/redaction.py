"""Redacts text that looks like a secret. Memory outlives a session, so masking the known secrets is not enough."""

import re

_VALUE = r"""(?![$<\[{])[^\s,;，。]{4,}"""
_SECRET = re.compile(
    "|".join((
        r"-----BEGIN .*",
        r"(?<=://)[^\s/:@]*:[^\s/@]+(?=@)",
        r"\b(?:sk|pk|rk|gh[pousr]|github_pat|glpat|hf|npm|xox[a-z])[-_](?=[\w-]*\d)[\w-]{12,}",
        r"\bAKIA\w{16}",
        r"(?<![\w+-])(?=[\w+-]*?(?<![a-z0-9])(?=[a-z]*\d[a-z]*\d)(?=\d*[a-z])[a-z0-9]{16})[\w+/=.-]{20,}",
        rf"""(?:passw(?:or)?d|passphrase|密码|口令)["']?\s*[:=：]\s*{_VALUE}""",
        rf"""(?:secret|token|[_ -]key|apikey)["']?\s*(?:=\s*|:\s*(?=["'])){_VALUE}""",
        r"(?:passw(?:or)?d|passphrase|secret|token|bearer|api.?key|密码|口令|密钥)"
        rf"""\s*(?:is |to |[:：是为])?\s*(?=["']|[!-~]*[a-z]\d|\d{{6}}){_VALUE}""",
    )),
    re.IGNORECASE | re.ASCII | re.DOTALL,
)  # fmt: skip


def redact(text: str) -> str:
    return _SECRET.sub("[secret]", text)
