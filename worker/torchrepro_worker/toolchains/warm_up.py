"""`warm_up.py PYTHON WORK`: builds the headers that jobs need. It is run by path, in a box with no upload."""

import os
import sys
import threading
from contextlib import closing
from pathlib import Path

from torchrepro_minify.runtime.interpreter import Interpreter
from torchrepro_minify.runtime.progress import Progress
from torchrepro_minify.runtime.watch import Limits
from torchrepro_minify.wire.plan import Plan

_UNVECTORISED = 'import torch\ntorch.compile(lambda x: x + 1, options={"cpp.simdlen": 1})(torch.ones(8))'
"""Needs a header of its own. The search for a cure tries this setting on many a fault of Inductor."""


def main() -> None:
    # Nobody waits for this, so it takes only the time that jobs leave over.
    os.nice(19)
    python, work = map(Path, sys.argv[1:])
    progress = Progress(float("inf"), lambda _: None, threading.Event())
    with closing(Interpreter(python, work, progress)) as interpreter:
        interpreter.warm("inductor")
        interpreter.run(Plan(), Limits(float("inf")), _UNVECTORISED)


if __name__ == "__main__":
    main()
