import itertools
import os
import subprocess
import sys

import pytest

from torchrepro_minify import intake
from torchrepro_minify.contract.options import JobOptions
from torchrepro_minify.contract.spec import UnpackLimits


@pytest.fixture
def prepare(tmp_path):
    """`prepare(path, **options)`, each time in a new scratch folder."""
    numbers = itertools.count()

    def prepare(source, limits=None, **options):
        folder = tmp_path / f"scratch{next(numbers)}"
        return intake.prepare(source, JobOptions(**options), folder, limits or UnpackLimits())

    return prepare


@pytest.fixture
def home(tmp_path):
    """The user's own folder."""
    (tmp_path / "user" / "home").mkdir(parents=True)
    return tmp_path / "user" / "home"


@pytest.fixture
def output(prepare):
    """What the project prints when it is run as the engine runs it."""

    def output(source, **options):
        project = prepare(source, **options)
        command = [sys.executable, *(["-m"] if project.is_module else []), project.entry, *project.args]
        done = subprocess.run(command, cwd=project.root, env=os.environ | project.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return output
