"""Writes the Seatbelt profile for one command. Of two rules for the same operation, the later one wins.

What macOS's programs need was learned from the profiles of Codex and of Anthropic's sandbox runtime.
"""

import os
from collections.abc import Iterable, Sequence

from tianshu_tui.workspace.sandbox.layout import PathLayout
from tianshu_tui.workspace.sandbox.worker_task import preview_socket

# Launch Services, Apple events, the pasteboard and DNS are left out, since each leads out of the sandbox.
_SERVICES = (
    "system.opendirectoryd.libinfo", "system.opendirectoryd.membership", "bsd.dirhelper",  # Users and their folders.
    "logd", "system.logger", "system.notification_center", "FSEvents", "PowerManagement.control",
    "trustd.agent", "SecurityServer", "ocspd",  # TLS. The keychains' files stay hidden.
    "SystemConfiguration.configd", "SystemConfiguration.DNSConfiguration",  # HTTP clients look for a proxy there.
    "cfprefsd.daemon", "cfprefsd.agent", "fonts", "FontObjectsServer",
)  # fmt: skip
# These are prefixes. Allowing every name would include kern.procargs2, which gives another process's variables.
_SYSCTLS = (
    "hw.", "machdep.", "vm.", "net.routetable.", "sysctl.", "security.mac.", "kern.argmax", "kern.boot",
    "kern.hostname", "kern.hv_", "kern.ipc.", "kern.max", "kern.ngroups", "kern.os", "kern.proc.", "kern.secure_kernel",
    "kern.tcsm_", "kern.usrstack", "kern.version", "kern.willshutdown",
)  # fmt: skip
_DEVICES = ("null", "zero", "random", "urandom", "tty", "ptmx", "dtracehelper", "autofs_nowait")
_TERMINAL = '(regex #"^/dev/ttys[0-9]+$")'
_BASE = (
    "(version 1)",
    "(deny default)",
    "(allow process-exec process-fork file-read* ipc-posix-sem ipc-posix-shm pseudo-tty user-preference-read)",
    "(deny process-info*)",  # The default does not cover this, nor the two fcntls that write through a read-only file.
    "(deny system-fcntl (fcntl-command 80 110))",
    "(allow signal process-info* (target self) (target same-sandbox))",
    "(allow mach-priv-task-port (target same-sandbox))",
    *(f'(allow mach-lookup (global-name "com.apple.{name}"))' for name in _SERVICES),
    *(f'(allow sysctl-read (sysctl-name-prefix "{name}"))' for name in _SYSCTLS),
    '(allow sysctl-write (sysctl-name "kern.grade_cputype") (sysctl-name "kern.tcsm_enable"))',  # For Java and V8.
    '(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))',
    "(allow iokit-get-properties)",
    "(allow system-socket (require-all (socket-domain AF_SYSTEM) (socket-protocol 2)))",
    "(allow system-socket (socket-domain AF_UNIX))",
    *(f'(allow file-write-data file-ioctl (literal "/dev/{name}"))' for name in _DEVICES),
    '(allow file-write-data file-ioctl (subpath "/dev/fd"))',
    # A command can open only the terminals that it made itself, which carry this extension.
    f"(allow file-ioctl {_TERMINAL})",
    f"(deny file-read-data {_TERMINAL})",
    f'(allow file-read-data file-write* (require-all {_TERMINAL} (extension "com.apple.sandbox.pty")))',
    '(allow network-bind (local ip "*:*"))',  # "localhost" does not match a dual-stack socket's ::ffff:127.0.0.1.
    '(allow network-inbound (local ip "localhost:*"))',
)
# A link or a clone would give a file a second name, which no rule covers.
_RULES = {
    "write": ["allow file-read-data file-clone file-link file-write*"],
    "read": ["allow file-read-data file-clone", "deny file-link file-write*"],
    "hidden": ["deny file-read-data file-clone file-link file-write*"],
}
# Apple's bash and sh ignore TMPDIR for a here-document. They write it to /var/tmp, if that seems to be writable.
_HERE_DOCUMENTS = (
    '(allow file-write-data (literal "/private/var/tmp"))',
    '(allow file-read-data file-write* (regex #"^/private/(var/)?tmp/sh-thd[-.][^/]+$"))',
)
# Apple's mktemp ignores TMPDIR too. Its folder cannot be listed, so other programs' random names stay unknown.
_RANDOM_NAME = "tmp[.]" + "[A-Za-z0-9]" * 8
_MKTEMP = f'(allow file-read-data file-write* (regex #"^/private/var/folders/[^/]+/[^/]+/T/{_RANDOM_NAME}"))'


def profile_arguments(
    layout: PathLayout, temps: Sequence[str], closed_ports: Iterable[int], *, offline: bool = False
) -> list[str]:
    """Builds sandbox-exec's arguments. Paths are passed as parameters, so that no file name can be read as a rule."""
    paths: list[str] = []

    def parameter(path: str) -> str:
        paths.append(os.path.normpath(path))
        return f'(param "P{len(paths) - 1}")'

    rules, entries = list(_BASE), layout.entries()
    if not offline:
        rules += ['(allow network-outbound (remote ip "localhost:*"))']
        rules += [f'(deny network-outbound (remote ip "localhost:{port}"))' for port in closed_ports]
    for temp in temps:
        subpath = f"(subpath {parameter(temp)})"
        rules += [f"(allow network-bind (local unix-socket {subpath}))"]
        rules += [f"(allow network-outbound (remote unix-socket {subpath}))"]
    if previews := preview_socket():
        rules += [f"(allow network-outbound (remote unix-socket (literal {parameter(os.path.realpath(previews))})))"]
    for path, access in entries:
        subpath = f"(subpath {parameter(path)})"
        rules += [f"({rule} {subpath})" for rule in _RULES[access]]
    rules += _HERE_DOCUMENTS
    if not any("/T/tmp." in path for path, _ in entries):  # It would undo the rules for a project in such a folder.
        rules += [_MKTEMP]
    # A writable folder must stay where it is too, or a command could leave a link in its place.
    kept = [*layout.pinned(), *(path for path, access in entries if access == "write" and os.path.isdir(path))]
    rules += [f"(deny file-write-unlink (literal {parameter(folder)}))" for folder in kept]
    return ["-p", "\n".join(rules), *(f"-DP{number}={path}" for number, path in enumerate(paths)), "--"]
