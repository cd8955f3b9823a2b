"""The small programs that are tried before a whole graph."""

from torchrepro_minify.candidates.graph.guesses import named_by
from torchrepro_minify.candidates.graph.program import Program, Step, Tensor
from torchrepro_minify.candidates.graph.surveys import cut_out, surveys

SQUARE = Tensor((4, 4), (4, 1), fill="plain")


def chain(*codes, tensor=SQUARE):
    steps = tuple(Step(f"v{i}", code.format(f"v{i - 1}" if i else "x")) for i, code in enumerate(codes))
    return Program(("x",), ((tensor,),), steps, (steps[-1].name,)), [{step.name: tensor for step in steps}]


def ops(program):
    return [step.op for step in program.steps]


def test_an_error_names_no_op_whose_name_has_no_word():
    program, _ = chain("{}.T", "{}.erf()")
    assert named_by(program, "no match for operator|", []) == set()
    assert named_by(program, "target: aten.erf.default", []) == {"v1"}


def test_everyday_arithmetic_is_surveyed_only_in_an_unusual_dtype():
    codes = ("{} * 2", "{}.erf()", "{}.view(4, 4)", "torch.mm({0}, {0})")
    assert [ops(survey) for survey, _ in surveys(*chain(*codes))] == [["erf"]]
    half = Tensor((4, 4), (4, 1), dtype="float16")
    assert [ops(survey) for survey, _ in surveys(*chain(*codes, tensor=half))] == [["mul", "erf", "view"]]


def test_a_step_is_surveyed_with_its_maker_behind_a_view_and_only_its_own_value_is_returned():
    program, values = chain(*["{} + 1"] * 10, "{}.clamp(min=0)", "{}.t()", "{}.argmax()", "{} + 1")
    _, (survey, pieces) = surveys(program, values)
    defined = set(survey.inputs)
    for step in survey.steps:
        assert set(step.uses) <= defined
        defined.add(step.name)
    found = [cut_out(program, pieces[name], values) for name in survey.outputs]
    assert list(map(ops, found)) == [["add", "clamp"], ["clamp", "t", "argmax"], ["argmax", "add"]]
    assert all(piece.outputs == (piece.steps[-1].name,) for piece in found)
