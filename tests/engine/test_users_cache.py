"""The graphs that the user's own runs have cached."""

import pytest

from torchrepro_minify.isolation.host import Isolation
from torchrepro_minify.runtime.watch import Limits
from torchrepro_minify.wire.plan import Plan

SCRIPT = """
import torch

fn = torch.compile(lambda x: torch.nn.functional.silu(x))
for _ in range(2):
    y = fn(torch.rand(16))
"""
EARLIER_DECOMPOSITION = """
from torch._inductor.decomposition import select_decomp_table
select_decomp_table()[torch.ops.aten.silu.default] = lambda x: x.relu()
"""


@pytest.fixture
def fill(engine, compiler, tmp_path_factory, monkeypatch):
    cache = tmp_path_factory.mktemp("users")
    monkeypatch.setattr(Isolation, "users_caches", [cache])

    def run(prelude):
        engine._start("", {})
        engine.interpreter.warm("inductor")
        plan = Plan(env={"TORCHINDUCTOR_CACHE_DIR": str(engine.interpreter.empty_cache(cache))}, prelude=prelude)
        assert engine.interpreter.run(plan, Limits(300), SCRIPT).passed
        return lambda: {path: path.read_bytes() for path in cache.rglob("*") if path.is_file()}

    return run


def test_a_fault_that_only_a_stale_cache_gives_is_named_as_that(engine, fill):
    before = (files := fill(EARLIER_DECOMPOSITION))()
    report = engine.run(SCRIPT)
    assert (report.verdict, report.blame, report.repro, report.location.line) == ("accuracy", None, None, 5)
    assert "the cache is stale" in report.summary
    assert files() == before


@pytest.mark.parametrize("prelude", ["", EARLIER_DECOMPOSITION.replace("x.relu()", "x * x.sigmoid()")])
def test_a_sound_cache_leaves_the_script_healthy_and_is_run_only_if_its_code_differs(engine, fill, prelude):
    fill(prelude)
    assert engine.diagnose(SCRIPT).verdict == "healthy"
    assert any("your own compile cache" in event.text for event in engine.events) == bool(prelude)
