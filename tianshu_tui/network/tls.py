"""The certificates that are trusted, and the errors of a TLS handshake."""

import ssl
import sys
from functools import cache

from tianshu_tui.network.errors import ConnectFailed, UntrustedCertificate


@cache
def system_trust() -> ssl.SSLContext:
    if sys.platform == "linux" and ssl.get_default_verify_paths().cafile:
        # truststore would read the same file again for each connection, and block the event loop for 17 ms.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.set_default_verify_paths()
    else:
        import truststore

        context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_alpn_protocols(["http/1.1"])
    return context


def handshake_error(error: BaseException, *, to_proxy: bool) -> ConnectFailed:
    """A refused certificate also clears the cached context, so that the user can add the certificate and retry."""
    who, whose = ("the proxy", "the proxy's") if to_proxy else ("it", "its")
    if isinstance(error, ssl.SSLCertVerificationError):
        system_trust.cache_clear()
        why = getattr(error, "verify_message", error)  # On Windows, this text is in the user's language.
        return UntrustedCertificate(f"{whose} certificate is not trusted: {str(why).rstrip('.')}")
    reason = (getattr(error, "reason", None) or "hung up").lower().replace("_", " ")
    if reason in ("wrong version number", "record layer failure"):  # The wording depends on OpenSSL's version.
        return ConnectFailed(f"{who} does not speak TLS, so try http://")
    return ConnectFailed(f"{whose} TLS handshake fails: {reason}")
