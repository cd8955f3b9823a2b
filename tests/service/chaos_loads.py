"""The jobs of a chaos run, and what each must have left when it is done."""

import random
from types import MappingProxyType

from tests.service.deployment import stand_in


class StandInLoad:
    options = None
    PAYLOAD_BYTES = 1_100_000
    """More than one chunk, so that a kill can fall in the middle of a blob."""

    @classmethod
    def script(cls, number):
        return stand_in(f"""
            import random
            time.sleep(0.2)
            write("payload.bin", random.Random({number}).randbytes({cls.PAYLOAD_BYTES}))
            publish(code="# job {number}\\n", fingerprint="bug-{number % 5}")
            time.sleep(0.2)
        """)

    @classmethod
    def check(cls, number, job, files):
        assert files.keys() == {"issue.md", "payload.bin", "report.json", "repro.py"}
        assert files["repro.py"] == f"# job {number}\n".encode()
        assert files["payload.bin"] == random.Random(number).randbytes(cls.PAYLOAD_BYTES)


class EngineLoad:
    """For the real engine. The fault is in a backend of the script's own, so no kernel is built."""

    options = MappingProxyType({"explain": "false"})
    SCRIPT = """\
import torch


def backend(graph, example_inputs):
    if "cumsum" in graph.code:
        raise RuntimeError("backend {number} has no cumsum")
    return graph.forward


def step(x):
    return x.relu().cumsum(-1).tanh()


print(torch.compile(step, backend=backend)(torch.randn(4, 8)))
"""

    @classmethod
    def script(cls, number):
        return cls.SCRIPT.format(number=number)

    @staticmethod
    def check(number, job, files):
        assert (job["report"]["verdict"], job["report"]["repro"]["verified"]) == ("crash", True), job
        assert {"issue.md", "report.json", "repro.py"} <= files.keys()
        assert f"backend {number} has no cumsum".encode() in files["repro.py"]
        assert b"tanh" not in files["repro.py"]
