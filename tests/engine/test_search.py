"""The search and the graph passes, with a fake oracle and random programs."""

import gc
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from torchrepro_minify.candidates.graph.data import DataStore
from torchrepro_minify.candidates.graph.passes import reduce_program
from torchrepro_minify.candidates.graph.passes.work import Work
from torchrepro_minify.candidates.graph.program import Program, Step, Tensor
from torchrepro_minify.contract.parsing import parse
from torchrepro_minify.search.loop import OutOfTimeError, Search
from torchrepro_minify.search.prober import Evidence

SQUARE = Tensor((4, 4), (4, 1), fill="plain")


def random_program(rng, length, needles, chain=False):
    names, steps = ["x"], []
    places = dict(zip(sorted(rng.sample(range(length), len(needles))), needles, strict=True))
    for number in range(length):
        first = names[-1] if chain else rng.choice(names[-6:])
        code = rng.choice([f"{first}.sin()", f"{first} + {rng.choice(names)}", f"{first} * 2"])
        steps.append(Step(f"v{number}", f"{first}.{places[number]}()" if number in places else code))
        names.append(f"v{number}")
    used = {name for step in steps for name in step.uses}
    return Program(("x",), ((SQUARE,),), tuple(steps), tuple(name for name in names[1:] if name not in used))


def record(program):
    defined = {*program.inputs, "torch"}
    for step in program.steps:
        assert set(step.uses) <= defined, f"{step.code} uses an undefined name"
        defined.add(step.name)
    assert set(program.outputs) <= defined
    return [{step.name: SQUARE for step in program.steps}]


def has_all(*needles):
    return lambda program: set(needles) <= {step.op for step in program.steps}


def feeds(first, second):
    def fails(program):
        tainted = set()
        for step in program.steps:
            if tainted & set(step.uses) and step.op == second:
                return True
            if step.op == first or tainted & set(step.uses):
                tainted.add(step.name)
        return False

    return fails


def reduce(program, fails, workers=1, most=None):
    asked = []

    def oracle(candidate):
        if len(asked) == most:
            raise OutOfTimeError
        record(candidate)
        asked.append(candidate)
        return Evidence() if fails(candidate) else None

    search = Search(program, Evidence(), oracle, workers=workers)
    return search, asked, reduce_program(Work(search, record, DataStore(None)))


@pytest.mark.parametrize("seed", range(25))
def test_the_result_still_fails_and_every_step_is_smaller(seed):
    rng = random.Random(seed)
    needles = ["erf", "cumsum", "flip"][: rng.randint(1, 3)]
    program = random_program(rng, rng.randint(5, 60), needles)

    def fails(candidate):  # Not monotonic, as real faults are not.
        is_lucky = random.Random(repr(candidate.steps)).random() < 0.8
        return has_all(*needles)(candidate) and (is_lucky or candidate == program)

    search, asked, _ = reduce(program, fails)
    sizes = [candidate.size for candidate, _ in search.history]
    assert fails(search.best)
    assert sizes == sorted(set(sizes), reverse=True)
    assert len(asked) == len(set(asked))


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("chain", [False, True], ids=["apart", "one feeds the other"])
def test_a_needle_of_two_ops_in_500_takes_at_most_60_probes(seed, chain):
    program = random_program(random.Random(seed), 500, ["erf", "cumsum"], chain)
    search, asked, _ = reduce(program, feeds("erf", "cumsum") if chain else has_all("erf", "cumsum"))
    assert [step.op for step in search.best.steps] == ["erf", "cumsum"]
    assert len(asked) <= 60


@pytest.mark.parametrize("seed", range(5))
def test_probing_in_parallel_gives_the_same_result(seed):
    program = random_program(random.Random(seed), 80, ["erf", "cumsum", "flip"])
    fails = has_all("erf", "cumsum", "flip")
    assert reduce(program, fails, workers=4)[0].best == reduce(program, fails)[0].best


def test_a_search_that_runs_out_of_time_keeps_its_best():
    program = random_program(random.Random(0), 200, ["erf"])
    search, _, finished = reduce(program, has_all("erf"), most=3)
    assert not finished
    assert has_all("erf")(search.best)
    assert search.best.ops < program.ops


def reduce_in_two_parts(program, seems, holds, most=None):
    confirmed, announced = [], []

    def confirm(candidate):
        if len(confirmed) == most:
            raise OutOfTimeError
        confirmed.append(candidate)
        return Evidence(ops=1) if holds(candidate) else None

    def oracle(candidate):
        return Evidence() if seems(candidate) else None

    search = Search(program, Evidence(ops=1), oracle, lambda best, _: announced.append(best), confirm=confirm)
    finished = reduce_program(Work(search, record, DataStore(None)))
    search.conclude()
    assert announced[-1] == search.best
    assert search.evidence == Evidence(ops=1)
    return search, confirmed, finished


def test_the_whole_test_is_asked_of_few_candidates_while_they_pass_it():
    program = random_program(random.Random(0), 200, ["erf", "flip"])
    search, confirmed, _ = reduce_in_two_parts(program, has_all("erf", "flip"), has_all("erf", "flip"))
    assert search.best in confirmed
    assert len(confirmed) <= 3 < len(search.history) / 2


@pytest.mark.parametrize("seed", range(10))
def test_a_search_that_slipped_goes_back_and_ends_where_the_whole_test_would(seed):
    program = random_program(random.Random(seed), 60, ["erf", "flip"])
    search, _, finished = reduce_in_two_parts(program, has_all("erf"), has_all("erf", "flip"))
    assert finished
    assert [step.op for step in search.best.steps] == ["erf", "flip"]


@pytest.mark.parametrize("most", range(4))
def test_with_no_time_to_confirm_the_best_is_one_that_was_confirmed(most):
    program = random_program(random.Random(1), 60, ["erf", "flip"])
    search, confirmed, finished = reduce_in_two_parts(program, has_all("erf"), has_all("erf", "flip"), most)
    assert not finished
    assert search.best in [program, *confirmed]
    assert has_all("erf", "flip")(search.best)


def test_steps_that_are_all_needed_are_tried_once_and_not_again_at_other_sizes():
    wide = Tensor((64, 100), (100, 1), fill="plain")
    steps = (Step("a", "x.erf()"), Step("b", "a.cumsum(0)"), Step("c", "b.flip(0)"))
    _, asked, _ = reduce(Program(("x",), ((wide,),), steps, ("c",)), has_all("erf", "cumsum", "flip"))
    without_the_middle = [c for c in asked if [step.op for step in c.steps] == ["erf", "flip"]]
    assert without_the_middle
    assert all(tensor.shape != wide.shape for candidate in without_the_middle for tensor in candidate.tensors)


def test_a_dimension_shrinks_only_as_far_as_the_fault_allows():
    wide = Tensor((64, 100), (100, 1), fill="plain")
    program = Program(("x",), ((wide,),), (Step("y", "x.view(64, 100).erf()"),), ("y",))
    search, _, _ = reduce(program, lambda candidate: candidate.tensors and candidate.tensors[0].shape[1] >= 16)
    assert search.best.tensors[0].shape == (2, 17)
    assert search.best.steps[0].code == "x.view(2, 17).erf()"


def test_a_large_model_is_scaled_down_before_anything_else_is_probed():
    weight, x = Tensor((12288, 4096), (4096, 1), fill="plain"), Tensor((4, 4096), (4096, 1), fill="plain")
    steps = (Step("y", "x.matmul(w.T)"), Step("z", "y.view(4, 3, 4096)"))
    _, asked, _ = reduce(Program(("x", "w"), ((x, weight),), steps, ("z",)), has_all("matmul", "view"))
    assert [tensor.shape for tensor in asked[0].tensors] == [(4, 64), (192, 64)]
    assert asked[0].steps[1].code == "y.view(4, 3, 64)"


def test_threads_parse_side_by_side_while_collections_run_python():
    def other_threads_go_on(_phase, _info):
        time.sleep(0.0001)

    def nested(depth):
        return nested(depth - 1) if depth else [len(parse("x = f(a, [b])\n" * 300).body) for _ in range(10)]

    gc.callbacks.append(other_threads_go_on)
    before = gc.get_threshold()
    gc.set_threshold(700)
    try:
        with ThreadPoolExecutor(2) as pool:
            assert list(pool.map(nested, [0, 5])) == [[300] * 10] * 2
    finally:
        gc.set_threshold(*before)
        gc.callbacks.remove(other_threads_go_on)
