"""The watch on graphs that draw random numbers."""

import pytest

from tests.engine.scripts import replacing
from tests.engine.test_real_training import ONE_MASK_FOR_ALL_ROWS
from tests.engine.watching import manifest, watched

__all__ = ["watched"]

BLIND = "smaller than its random numbers' own effect"
TRAINS = """
def fn(x):
    return torch.erf(torch.nn.functional.dropout(x, 0.3)) * torch.rand_like(x)

torch.compile(fn, backend=backend)(torch.randn(40, 30, requires_grad=True)).sum().backward()
"""
DRAWS_AGAIN = """
def backend(graph, inputs):
    for node in graph.graph.nodes:
        if node.target == torch.rand_like:
            node.target = lambda x: torch.rand_like(x).flip(0)
    graph.recompile()
    return graph.forward
"""


def test_an_error_of_a_thousandth_shows_under_dropout(engine, watched):
    output = watched(replacing("torch.erf", "return args[0].erf() * 1.001"), TRAINS)
    assert (len(engine.captures()), BLIND in output) == (1, False)


def test_a_late_fault_as_large_as_the_dropouts_own_effect_is_not_taken_for_other_draws(engine, watched):
    loop = """
        fn = torch.compile(lambda x: torch.nn.functional.dropout(torch.erf(x), 0.3), backend=backend)
        for step in range(4):
            fn(torch.rand(40, 30) + step)
    """
    watched(replacing("torch.erf", "return args[0].erf() / (1 + (args[0] > 3))"), loop, options=", every=1")
    assert [manifest(path)["sighting"]["call"] for path in engine.captures()] == [4]


def test_a_fault_that_only_the_compilers_own_generator_gives_ends_as_a_repro(engine, watched):
    watched(ONE_MASK_FOR_ALL_ROWS.replace("/ (1 - p)", "* 1000"))
    [capture] = engine.captures()
    report = engine.run(capture)
    assert (report.verdict, report.repro.verified, "dropout(" in engine.repro) == ("accuracy", True, True)


def test_a_compiler_that_makes_one_draw_otherwise_raises_no_alarm_and_the_account_says_so(engine, watched):
    output = watched(DRAWS_AGAIN, TRAINS)
    assert (engine.captures(), BLIND in output) == ([], True)


@pytest.mark.usefixtures("compiler", "torch_with_these_bugs")
def test_eager_gets_inductors_own_numbers_and_a_wrong_value_under_them_is_captured(engine, watched):
    engine.interpreter.warm("inductor")
    output = watched("""
        import torch.nn.functional as F

        @torch.compile
        def sound(x):
            noisy = F.dropout(x.T, 0.2) + torch.randn_like(x.T) * torch.rand(x.shape[0])
            return F.scaled_dot_product_attention(noisy[None], noisy[None], noisy[None], dropout_p=0.1)

        @torch.compile
        def snap(x, grid):
            return F.dropout(x.clamp(-0.5, 0.5) // grid, 0.1)

        sound(torch.randn(24, 40) / 4)
        print("sound:", len(watch.captures))
        snap(torch.randn(64, 64), torch.tensor(0.1))
    """)
    assert ("sound: 0" in output, len(engine.captures()), BLIND in output) == (True, 1, False), output


@pytest.mark.usefixtures("compiler")
def test_a_number_at_the_very_rate_of_a_16_bit_dropout_raises_no_alarm(engine, watched):
    engine.interpreter.warm("inductor")
    output = watched("""
        @torch.compile
        def sound(x):
            return torch.nn.functional.dropout(x, 0.1), x * (torch.rand_like(x) < 0.3)

        sound(torch.randn(256, 256).bfloat16())
    """)
    assert (engine.captures(), BLIND in output) == ([], False), output


@pytest.mark.usefixtures("compiler", "torch_with_these_bugs")
def test_a_checkpoint_with_attention_and_dropout_is_checked_beside_another_thread(engine, watched):
    engine.interpreter.warm("inductor")
    output = watched("""
        import threading, time
        import torch.nn.functional as F

        threading.Thread(target=time.sleep, args=(600,), daemon=True).start()

        def block(x):
            return F.dropout(F.scaled_dot_product_attention(x, x, x), 0.1)

        @torch.compile
        def sound(x):
            return torch.utils.checkpoint.checkpoint(block, x, use_reentrant=False)

        x = torch.randn(2, 2, 16, 8, requires_grad=True)
        sound(x).square().sum().backward()
    """)
    assert (engine.captures(), BLIND in output, "other threads" in output) == ([], False, False), output
    assert "1 in gradients too" in output
