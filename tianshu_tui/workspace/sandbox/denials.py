"""Tells the model when the sandbox made a command fail, so that it does not keep trying other ways."""

import os
import re

RERUN_HINT = "If the task needs it, rerun with outside_sandbox, which asks the user."
_DENIED = r"permission denied|operation not permitted|EACCES|EPERM"
READ_ONLY_CAUSE = "In the sandbox only the project, $TMPDIR and caches are writable, and not git's config or hooks."
_CAUSES = {
    r"resource busy|operation not permitted|could not lock config": READ_ONLY_CAUSE,
    r"network is unreachable|could not resolve (host|proxy)|UnknownHostException|name resolution"
    r"|EAI_AGAIN|ENETUNREACH|\bENOTFOUND": ("In the sandbox only programs that use $https_proxy reach the network."),
    r"docker\.sock|docker daemon|\.s\.PGSQL|mysqld?\.sock|authentication agent|gpg failed|open display|to bus": (
        "The sandbox hides this machine's sockets, agents and keys."
    ),
    r"(?-i:\b[A-Z_]*(TOKEN|SECRET|_KEY|PASSWORD)\b)|\b(E|(HTTP|status|code|error)\W{,3})401\b|\b401\W+Unauthorized": (
        "The sandbox withholds logins and secret-looking variables."
    ),
}


def explain(
    output: str, *, failed: bool, refused: list[str], hidden: list[str], copies: dict[str, str], outside: bool
) -> list[str]:
    causes = [f"The user has not let the sandbox connect to {', '.join(refused)}."] if refused else []
    denials = "\n".join(line for line in output.splitlines() if re.search(f"(?i){_DENIED}|only add regular", line))
    if denied_files := sorted({os.path.basename(path) for path in hidden if os.path.basename(path) in denials}):
        causes.append(f"The sandbox hides {', '.join(denied_files)}.")
    errors = "\n".join(re.findall(r"(?m)^(?:fatal|error): .*", output)) if copies else ""
    if staged := sorted({os.path.basename(path) for copy, path in copies.items() if os.path.basename(copy) in errors}):
        causes.append(
            f"The sandbox hides git's copy of {', '.join(staged)}, a secret that is staged or stashed. "
            "Nothing is corrupt, but a commit or a pop may have gone through in part, so look before you retry. "
            "If it is staged, `git restore --staged` lets git go on."
        )
    if outside:
        causes.append("The sandbox hides the user's other folders, and lets nothing be written there.")
    # Git tries to rewrite its config for each branch that it deletes, and the branch is gone all the same.
    deleted = len(re.findall(r"(?m)^Deleted branch ", output))
    if output.count("could not write config file") > deleted:  # Git often goes on, and exits with 0.
        causes.append("Git's config is read-only in the sandbox, so no upstream or other setting was saved.")
    if left := re.findall(r"unable to unlink (?:old )?'(.+)': Read-only file system", output):
        causes.append(f"Git could not update {', '.join(left[:5])}, so check `git status` before you go on.")
    if re.search(r"(?i)\bread-only file ?system|\bEROFS:", output[-4000:]):  # So do many installers of hooks.
        causes.append(READ_ONLY_CAUSE)
    if failed:
        causes += [cause for pattern, cause in _CAUSES.items() if re.search(pattern, output[-4000:], re.IGNORECASE)]
    if not causes and "could not write config file" in output:
        return ["The branch is deleted. Git's error about its config is harmless."]
    return [" ".join([*dict.fromkeys(causes), RERUN_HINT])] if causes else []


def explain_uncovered(output: str, uncovered: list[str]) -> str:
    denials = "\n".join(re.findall(r"(?im)^.*(?:read-?only|EROFS|resource busy|operation not permitted).*", output))
    if names := sorted({name for name in map(os.path.basename, uncovered) if name in denials}):
        return f"The sandbox keeps {', '.join(names)} read-only, as no checkpoint covers it. {RERUN_HINT}"
    return ""
