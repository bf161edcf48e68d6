"""Classifies a failed request: its cause, whether a retry can help, and what to tell the user."""

import json
import os
import re
import time
from collections.abc import Iterable, Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any, cast

from tianshu_tui.base.text import escape_controls, one_line, redact_logins
from tianshu_tui.protocol.errors import ProviderError, ProviderFault
from tianshu_tui.providers.catalog import Endpoint

LONGEST_WAIT_SECONDS = 120
MAX_DETAIL_CHARACTERS = 400
MAX_ERROR_BYTES = 64 * 1024
CERTIFICATE_ADVICE = "If you trust its issuer, add it to the system's certificates or name it in SSL_CERT_FILE."

_REGION = (
    r"unsupported_country|(country|region|location|territory)\W.{0,30}not supported|in your (country|region)"
    r"|request not allowed"
)
# The body is read before the status: an empty balance, for one, arrives as 200, 400, 402, 429 or 500.
_FAULT_PATTERNS: dict[ProviderFault, str] = {
    "overflow": r"context[ _]?(length|window|size)|(prompt|input)( is)? too (long|large)|request_too_large"
    r"|max(imum)? (allowed )?(prompt|input|model|sequence) len|range of input length|exceeded model token limit"
    r"|(input|prompt) (tokens?|length)\b.{0,40}exceed|prompt exceeds|reduce the length of the messages",
    "balance": r"insufficient.(quota|balance|credits)|credit.balance|billing_error|api usage limits|spend_limit"
    r"|usage_limit_(exceeded|reached)|exceeded_current_quota|arrearage",
    "auth": r"authentication_error|invalid_api_key|api_key_invalid|api key not valid|incorrect api key"
    r"|(token|key) (has |is )?expired",
    "rejected": rf"user_not_eligible|unsupported_capability|{_REGION}",
    "rate_limit": r"rate_limit|slow_down",
    "unavailable": r"tool_use_failed|output_parse_failed",  # The model wrote a broken call, and may not do so again.
}
_BY_STATUS: dict[int, ProviderFault] = {
    401: "auth",
    402: "balance",
    403: "auth",
    408: "unavailable",
    409: "unavailable",
    413: "overflow",
    429: "rate_limit",
}
_STALE_REASONING = "bound to a different conversation|invalid_encrypted_content|invalid .?signature.? in .?thinking"


class AttemptFailed(Exception):
    """One attempt's failure. `detail` is the provider's own account of it, and may quote a secret."""

    def __init__(self, fault: ProviderFault, detail: str, *, retry: bool | None = None, advice: str = "") -> None:
        self.fault = fault
        self.detail = detail
        self.retry = fault in ("rate_limit", "unavailable") if retry is None else retry
        self.advice = advice
        self.wait: float | None = None
        self.had_begun = False
        self.report = ""  # The whole error in lower case, for callers that look for more codes.

    @property
    def stale_reasoning(self) -> bool:
        return bool(re.search(_STALE_REASONING, self.report))

    def reason(self, endpoint: Endpoint, secrets: Iterable[str]) -> str:
        headline = {
            "auth": "{} refused the credentials",
            "balance": "The balance or quota at {} is used up",
            "rate_limit": "{} is limiting the rate of requests",
            "overflow": "The conversation is too long for the model at {}",
            "unavailable": "{} is unavailable",
            "rejected": "{} rejected the request",
        }[self.fault].format(endpoint.label)
        detail = self.detail
        for secret in secrets:
            detail = detail.replace(secret, "[hidden]") if len(secret) >= 8 else detail
        return f"{headline}: {escape_controls(one_line(detail))[:MAX_DETAIL_CHARACTERS].rstrip('.')}."

    def error(self, endpoint: Endpoint, secrets: Iterable[str]) -> ProviderError:
        advice = {
            "auth": key_advice(endpoint),
            "balance": "Add credit or wait for the quota to reset, or switch with /model.",
            "rate_limit": "Try again later, or switch with /model.",
            "overflow": "Send a shorter prompt, shorten the history with /compact, or start anew with /clear.",
            "unavailable": "Try again in a while, or switch with /model.",
            "rejected": "Check the model's id and settings with `tianshu config show`, or switch with /model.",
        }[self.fault]
        if (
            self.fault in ("auth", "balance")
            and endpoint.plan_advice
            and endpoint.base_url in endpoint.regions.values()
        ):
            advice = f"{endpoint.plan_advice} With any other key: {advice}"
        return ProviderError(self.fault, f"{self.reason(endpoint, secrets)} {self.advice or advice}")


def key_advice(endpoint: Endpoint) -> str:
    if endpoint.signs_in:
        return f"Sign in with `tianshu config setup {endpoint.name}`."
    if endpoint.key_command:
        return "Run its apiKeyCommand in a terminal to see what it prints; you may have to sign in again."
    if endpoint.url_env:
        return f"The address comes from {endpoint.url_env}, so {endpoint.key_env} must hold the key for that server."
    if endpoint.usual_key_command or not endpoint.base_url:
        return f"Give its address and credentials with `tianshu config setup {endpoint.name}`."
    unset = "unset it and " if os.environ.get(endpoint.key_env or "", "").strip() else ""
    variable = f"Set {endpoint.key_env} to a valid key, or {unset}store" if endpoint.key_env else "Store"
    region = " A key works only in the region that issued it." if endpoint.regions else ""
    advice = f"{variable} a key with `tianshu config set-key {endpoint.name}`.{region}"
    return f"{advice} {unused_address_note(endpoint)}".rstrip()


def unused_address_note(endpoint: Endpoint) -> str:
    if not endpoint.unused_url_env:
        return ""
    condition = f"{endpoint.unused_url_env} is used only together with {endpoint.key_variables[0]}"
    return f"{condition}. Any other key goes to {endpoint.label} itself, unless the config gives a baseUrl."


def failure_from_response(endpoint: Endpoint, status: int, body: bytes, headers: Mapping[str, str]) -> AttemptFailed:
    """Builds the failure for an HTTP error, or for a body that is not a stream."""
    is_page = body.lstrip().startswith(b"<")  # Then it comes from a web server, and no model has seen the request.
    try:
        failure = failure_from_error(endpoint, json.loads(body), status)
    except (ValueError, RecursionError):
        text = "the answer is a web page" if is_page else body.decode(errors="replace")
        failure = failure_from_error(endpoint, text, status)
    if is_page and status == 403:  # A firewall's page says nothing of the key, and may object to a tool's output.
        failure.fault = "rejected"
    failure.detail = f"{failure.detail} (HTTP {status})".strip()
    if failure.fault == "rejected" and (is_page or status < 400 or status in (404, 405)):
        failure.advice = "Check the provider's baseUrl and protocol, and the model's id, with `tianshu config show`."
        if endpoint.url_env:
            failure.advice += f" Its address comes from {endpoint.url_env}."
    if 300 <= status < 400 and (location := headers.get("location")):
        # A redirect is never followed, since the key would go with it.
        target = escape_controls(redact_logins(location.partition("?")[0], "[hidden]"))[:MAX_DETAIL_CHARACTERS]
        failure.advice = f"It points to {target}. If you trust that address, correct the provider's baseUrl."
    failure.wait = failure.wait if (asked := _retry_after(headers)) is None else asked
    if failure.fault == "balance" and status == 402 and failure.wait is not None:
        failure.retry = True  # OpenRouter answers so while requests in flight hold the credit.
    if failure.fault != "overflow" and (should_retry := headers.get("x-should-retry")):
        failure.retry = should_retry == "true"
    if failure.retry and failure.wait and failure.wait > LONGEST_WAIT_SECONDS:
        failure.retry = False
        wait = _format_duration(failure.wait)
        failure.advice = f"It asks for a wait of {wait}. Come back then, or switch with /model."
    return failure


def failure_from_error(endpoint: Endpoint, report: Any, status: int | None = None) -> AttemptFailed:
    """Builds the failure for an error object in any vendor's format. One that arrives inside a stream has no status."""
    if isinstance(report, list) and report:  # Google wraps its errors in a list.
        report = report[0]
    error = (report.get("error") or report.get("base_resp") or report) if isinstance(report, dict) else report
    fields = error if isinstance(error, dict) else {"message": error}
    said = fields.get("message") or fields.get("detail") or fields.get("status_msg") or error
    detail = said if isinstance(said, str) else json.dumps(said, ensure_ascii=False)
    if isinstance(metadata := fields.get("metadata"), dict) and metadata.get("raw"):
        detail += f": {metadata['raw']}"  # OpenRouter passes on its upstream's error here.
    code = fields.get("code") or fields.get("status_code") or "".join(re.findall(r"\((\d{4})\)$", detail))
    if status is None and isinstance(code, int) and 400 <= code < 600:
        status = code
    text = str(error).lower()
    known = cast(ProviderFault | None, endpoint.error_codes.get(str(code)))
    failure = AttemptFailed(known or _classify(text, status), detail)
    failure.report = text
    if re.search(_REGION, text):
        failure.advice = "It does not serve the region that you connect from. Check the proxy, or switch with /model."
    elif re.search("does not support tools|support tool use", text):
        failure.advice = "Tianshu needs a model that can call tools. Choose one with /model."
    elif wait := re.search(r"(?:retry|try again) in (\d{1,6}(?:\.\d+)?)s\b", text):
        failure.wait = float(wait[1])
    return failure


def _classify(text: str, status: int | None) -> ProviderFault:
    for fault, pattern in _FAULT_PATTERNS.items():
        # A limit on tokens per minute is often worded like an overflow, and compacting would not help.
        if re.search(pattern, text) and not (fault == "overflow" and re.search(r"per min|\btpm\b", text)):
            return fault
    if status is None:
        return (
            "rejected" if re.search("invalid_|not_found|permission_|_policy|data_inspection", text) else "unavailable"
        )
    return _BY_STATUS.get(status, "unavailable" if status >= 500 else "rejected")


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        if re.fullmatch(r"\d{1,12}(\.\d+)?", headers.get(name, "")):
            return float(headers[name]) / per_second
    date = parsedate_tz(headers.get("retry-after", ""))
    return max(0, mktime_tz(date) - time.time()) if date and date[0] < 9999 else None


def _format_duration(seconds: float) -> str:
    size, unit = next(pair for pair in ((86400, "days"), (3600, "hours"), (60, "minutes")) if seconds >= 2 * pair[0])
    return f"{seconds / size:.0f} {unit}"
