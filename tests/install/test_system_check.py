import shutil
import subprocess
import sys
from pathlib import Path

CHECK = Path(__file__).parents[2] / "scripts" / "check-system.sh"


def check(folder, programs, python=sys.executable):
    """Run the check on a machine that has only these programs."""
    for name in programs:
        (folder / name).touch(0o755)
    command = [shutil.which("sh"), CHECK, python]
    done = subprocess.run(command, env={"PATH": str(folder)}, capture_output=True, text=True)
    return done.returncode, done.stderr.splitlines()


def test_a_missing_compiler_gets_one_line_that_says_what_to_install(tmp_path):
    assert check(tmp_path, ["openssl"]) == (1, ["Missing: g++. On Debian or Ubuntu: sudo apt-get install g++"])


def test_a_missing_sandbox_is_only_a_warning(tmp_path):
    code, [line] = check(tmp_path, ["g++", "openssl"])
    assert code == 0
    assert "install bubblewrap" in line


def test_a_missing_python_is_named(tmp_path):
    code, [line] = check(tmp_path, [], python="python2")
    assert code == 1
    assert "3.11 or newer" in line
