"""`warm_up.py PYTHON WORK`: the engine's own warming, and nothing else. It is run by path, in a box with no upload."""

import os
import sys
import threading
from contextlib import closing
from pathlib import Path

from torchrepro_minify.runtime.interpreter import Interpreter
from torchrepro_minify.runtime.progress import Progress


def main() -> None:
    # Nobody waits for this, so it takes only the time that jobs leave over.
    os.nice(19)
    python, work = map(Path, sys.argv[1:])
    progress = Progress(float("inf"), lambda _: None, threading.Event())
    with closing(Interpreter(python, work, progress)) as interpreter:
        interpreter.warm("inductor")


if __name__ == "__main__":
    main()
