"""How a script compiles, as source text."""

from dataclasses import dataclass
from typing import cast

from torchrepro_minify.contract.report import FrontendName
from torchrepro_minify.runtime.run import Process
from torchrepro_minify.wire.records import Configured


@dataclass(frozen=True)
class Setup:
    settings: tuple[str, ...] = ()
    arguments: tuple[tuple[str, str], ...] = ()
    definitions: str = ""
    """What the arguments need, such as a custom backend."""
    operators: str = ""
    """What registers the project's own operators."""
    frontend: FrontendName = "compile"
    variables: tuple[tuple[str, str], ...] = ()
    """Of the environment, in case the fault needs one."""

    @staticmethod
    def at(process: Process, call: int) -> "Setup":
        records = [record for record in process.all(Configured) if record.call <= call]
        if not records:
            return Setup()
        last = records[-1]
        frontend = cast(FrontendName, last.frontend)
        return Setup(tuple(last.settings), tuple(last.arguments.items()), last.definitions, frontend=frontend)

    @property
    def backend(self) -> str:
        return dict(self.arguments).get("backend", "inductor").strip("'\"")

    @property
    def options(self) -> str:
        return "".join(f", {name}={text}" for name, text in self.arguments)
