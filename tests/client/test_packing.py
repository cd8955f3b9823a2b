import io
import subprocess
import zipfile

import pytest

from tests.intake.inputs import write
from torchrepro import BadInputError
from torchrepro.folder import OutFolder
from torchrepro.packing import pack


def sent(source):
    return set(zipfile.ZipFile(io.BytesIO(pack(source).data)).namelist())


def test_a_folder_is_sent_as_git_sees_it(tmp_path):
    rules = {
        ".gitignore": "\ufeff*.pt\r\n/app/data/\r\n!keep.pt\r\nlogs/\r\n!logs/wanted.txt\r\n",
        "app/sub/.gitignore": "*.csv\n!small.pt\n/here",
    }
    names = "a.py big.pt keep.pt local.txt a.csv data/x logs/wanted.txt sub/a.csv sub/small.pt sub/here sub/data/here"
    write(tmp_path, rules | {f"app/{name}": "" for name in names.split()})
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    write(tmp_path, {".git/info/exclude": "local.txt"})
    listed = subprocess.check_output(["git", "ls-files", "-o", "--exclude-standard"], cwd=tmp_path / "app", text=True)
    assert sent(tmp_path / "app") == set(listed.split())
    assert "sub/small.pt" in listed


def test_a_folder_that_its_repository_ignores_is_sent_when_asked_for(tmp_path):
    write(tmp_path, {".git/HEAD": "", ".gitignore": "scratch/", "scratch/try/a.py": ""})
    assert sent(tmp_path / "scratch/try") == {"a.py"}


def test_secrets_environments_and_earlier_results_are_never_sent(tmp_path):
    names = ["a.py", ".env", ".env.local", ".git/HEAD", "venv/pyvenv.cfg", "venv/b.py", "__pycache__/a.pyc"]
    write(tmp_path, dict.fromkeys(names, ""))
    OutFolder(tmp_path / "out").save({"repro.py": b""})
    assert sent(tmp_path) == {"a.py"}


def test_a_link_out_of_the_folder_is_named_and_not_followed(tmp_path):
    folder = write(tmp_path, {"private.txt": "", "app/a.py": ""}) / "app"
    for name, target in {"outer": "../private.txt", "inner": "a.py", "loop": ".", "broken": "nowhere"}.items():
        (folder / name).symlink_to(target)
    assert sent(folder) == {"a.py", "inner"}
    assert "broken, loop, outer" in pack(folder).notes[0]


def test_a_script_is_sent_with_its_imports_and_nothing_else(tmp_path):
    files = {"a.py": "import random, net.b", "net/__init__.py": "", "net/b.py": "", "net/c.py": "", "random.py": ""}
    write(tmp_path, files)
    assert sent(tmp_path / "a.py") == {"a.py", "net/__init__.py", "net/b.py"}
    assert pack(tmp_path / "a.py").entry == "a.py"
    assert pack(tmp_path / "net/c.py").name == "c.py"


def test_a_hopelessly_large_folder_is_refused_before_it_is_read(tmp_path):
    write(tmp_path, {"a.py": "", "weights/model.bin": ""})
    with (tmp_path / "weights/model.bin").open("wb") as sparse:
        sparse.truncate(3 * 2**30)
    with pytest.raises(BadInputError, match=r"largest parts are weights.*\.gitignore"):
        pack(tmp_path)


@pytest.mark.parametrize("name", ["../up.py", "/abs.py", "..", "", ".torchrepro-artifacts"])
def test_an_artifact_is_never_saved_outside_its_folder(tmp_path, name):
    with pytest.raises(ValueError, match="plain file name"):
        OutFolder(tmp_path / "out").save({name: b""})
    assert not list(tmp_path.iterdir())
