"""The half of the engine that runs in the target interpreter, beside torch and the user's code.

It needs only the standard library, torch and `wire`. The package above it is loaded by path under the name
`torchrepro_probe`, so every import in it is relative. It speaks to the controller through JSON and raw tensor bytes.
"""

from pathlib import Path

FOLDER = str(Path(__file__).parent)
