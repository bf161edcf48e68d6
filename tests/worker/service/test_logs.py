import subprocess
import sys

from tianshu_tui.worker.logs import FILE_BYTES, log_file

CHATTER = """
import logging, pathlib, sys
from tianshu_tui.worker import logs
logs.FILE_BYTES = int(sys.argv[2])
logs.start_logging(pathlib.Path(sys.argv[1]), ["correct-horse"])
for number in range(3000):
    logging.getLogger("tianshu_tui.worker").info("line %d correct-horse", number)
"""


def test_the_log_stays_small_and_its_end_is_read_across_both_files(home, worker):
    own, limit = home / ".tianshu", FILE_BYTES // 32
    subprocess.run([sys.executable, "-c", CHATTER, own, str(limit)], check=True, capture_output=True)
    files = list(log_file(own).parent.glob("worker.log*"))
    assert len(files) == 2
    assert all(file.stat().st_size <= limit and "horse" not in file.read_text() for file in files)
    assert [int(line.split()[4]) for line in worker("logs", "--lines", "1000").splitlines()] == [*range(2000, 3000)]
    assert len(worker("logs").splitlines()) == 100
    assert "1000" in worker("logs", "--lines", "1001", code=1)


def test_secrets_and_escape_codes_are_kept_off_the_screen(home, worker):
    (file := log_file(home / ".tianshu")).parent.mkdir(parents=True)
    file.write_text("tsu_hidden https://ada:p@ss hidden@git.example/a Bearer hidden API_KEY=hidden \x1b[2J\n")
    shown = worker("logs")
    assert "git.example/a" in shown
    assert "hidden" not in shown
    assert "\x1b" not in shown
