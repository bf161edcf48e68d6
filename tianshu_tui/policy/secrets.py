"""Recognizes files that hold secrets by their names."""

import fnmatch
import re
from functools import cache
from pathlib import Path

_SECRET_NAMES = """
    .env .env.* .env-* .env_* *.env .envrc .dev.vars
    *.pem *.key *.crt *.cer *.der *.p8 *.p12 *.pfx *.jks *.keystore *.ppk *.kdbx
    id_rsa* id_dsa* id_ecdsa* id_ed25519*
    credentials credentials.* .credentials.* *[-_]credentials.json secret.* secrets.* .secrets client_secret*.json
    *service[-_]account*.json *serviceaccount*.json *-adminsdk-*.json
    .netrc _netrc .npmrc .pypirc .pgpass .my.cnf .htpasswd .git-credentials .vault-token kubeconfig
    *.tfstate *.tfstate.backup *.tfvars
"""
# Templates, public keys, source code and documents are not secret, even with a name like `secrets.py`.
_HARMLESS_NAMES = """
    *.example *.sample *.template *.dist *.example.* *.sample.* *.template.* example.env sample.env
    *.pub cacert.pem ca-bundle.crt ca-certificates.crt
    *.py *.pyi *.pyc *.js *.mjs *.cjs *.jsx *.ts *.tsx *.map *.vue *.go *.rs *.java *.class *.kt *.swift *.rb *.php
    *.c *.h *.cc *.cpp *.hpp *.cs *.ex *.dart *.tf *.md *.mdx *.rst *.html
"""
_SECRET_FOLDERS = re.compile(r"/\.(ssh|aws|gnupg|azure|kube|password-store)/|^/proc/.+/environ/")
_SECRETS_AT_HOME = (
    ".config/gcloud/", ".config/gh/", ".docker/config.json/", ".local/share/keyrings/", "library/keychains/",
    ".m2/settings.xml/", ".gradle/gradle.properties/", ".codex/auth.json/", ".claude.json/",
    ".bash_history/", ".zsh_history/",
)  # fmt: skip


@cache
def _as_regex(patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns.split())))


def is_secret_name(name: str) -> bool:
    return bool(_as_regex(_SECRET_NAMES).match(name := name.lower()) and not _as_regex(_HARMLESS_NAMES).match(name))


def is_secret(path: Path, from_home: str | None = None) -> bool:
    """Case is ignored, as it is by the usual file systems of macOS and Windows."""
    return bool(
        is_secret_name(path.name)
        or _SECRET_FOLDERS.search(f"{path.as_posix().lower()}/")
        or (from_home and f"{from_home.lower()}/".startswith(_SECRETS_AT_HOME))
    )
