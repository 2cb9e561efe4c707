"""The commands without torch use nothing that only Linux has."""

import ntpath
import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

from kneec.base import portable

COMPILER = Path(portable.__file__).parents[1]
LIKE_WINDOWS = """
import importlib, os, pkgutil, signal, subprocess, sys, warnings

sys.modules.update(dict.fromkeys(["fcntl", "resource", "pwd", "grp", "termios", "tty", "pty", "torch"]))
for name in "fork setsid killpg getuid geteuid symlink mkfifo sched_getaffinity sysconf fchmod".split():
    delattr(os, name)
for name in "SIGKILL SIGHUP SIGALRM SIGUSR1 SIGPIPE alarm".split():
    delattr(signal, name)
warnings.filterwarnings("error", category=EncodingWarning, module="kneec")

import kneec
from kneec.cli import main

def run(*arguments):
    sys.argv[1:] = arguments
    try:
        main()
    except SystemExit as exit:
        assert exit.code == 0, arguments

for module in pkgutil.walk_packages(kneec.__path__, "kneec."):
    importlib.import_module(module.name.removesuffix(".__main__"))
run("init", "\\u819d project")
os.chdir("\\u819d project")
for name in os.listdir("specs"):  # As git checks files out on Windows.
    if name.endswith(".yaml"):
        with open(f"specs/{name}", "r+b") as file:
            text = file.read().replace(b"\\n", b"\\r\\n")
            file.seek(0)
            file.write(text)
PAIR = "specs/pair_prob.yaml"
run("plan", PAIR, "--detail")
run("build", PAIR)
run("build", PAIR)
run("diff", "specs/pair_rank.yaml", PAIR, "--format", "markdown")
run("score", PAIR, "--detail")
run("select", "--cap", "60", "--resamples", "100", "-o", "specs/chosen.yaml")
run("report", PAIR, "--no-sweep")
run("push", "--dry-run")
run("status", "--all")
"""


def test_the_commands_work_without_linux_modules_and_with_a_cp1252_pipe(tmp_path):
    environment = {**os.environ, "PYTHONIOENCODING": "cp1252", "PYTHONWARNDEFAULTENCODING": "1"}
    command = [sys.executable, "-c", LIKE_WINDOWS]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    printed = done.stdout.decode("utf-8")
    assert "wrote \u819d project" in printed
    assert "`pair-rank` → `pair-prob`" in printed


def test_a_relative_path_on_windows(monkeypatch):
    monkeypatch.setattr(portable, "os", SimpleNamespace(path=ntpath, sep="\\"))
    assert portable.relative_path(r"C:\work\specs\a.yaml", r"C:\work\build") == "../specs/a.yaml"
    assert portable.relative_path(r"D:\specs\a.yaml", r"C:\work").endswith("D:/specs/a.yaml")


def test_a_suggested_command_is_quoted_for_the_users_shell(monkeypatch):
    assert portable.command_line("kneec", "my specs/a.yaml") == "kneec 'my specs/a.yaml'"
    monkeypatch.setattr(portable, "sys", SimpleNamespace(platform="win32"))
    assert portable.command_line("kneec", r"specs\a.yaml", "my specs") == r'kneec specs\a.yaml "my specs"'


def test_nothing_else_makes_relative_paths_or_quotes_commands():
    texts = {path.name: path.read_text(encoding="utf-8") for path in COMPILER.rglob("*.py")}
    assert [name for name, text in texts.items() if re.search("relpath|shlex", text)] == ["portable.py"]
