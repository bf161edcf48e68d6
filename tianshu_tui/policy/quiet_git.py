"""Runs git or ripgrep for the policy's listings."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

from tianshu_tui.policy.git_launcher import other_program, without_hooks


def ask(folder: Path, program: str, words: Sequence[str], seconds: float) -> "subprocess.CompletedProcess[bytes]":
    launch = without_hooks(folder, words) if program == "git" else other_program(program, folder, words)
    result = launch.run_blocking(seconds)
    return subprocess.CompletedProcess(words, result.status, result.output)
