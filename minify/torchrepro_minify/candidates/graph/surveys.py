"""Many small pieces of a graph side by side, each on inputs of its own, so that one compilation tests them all."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from torchrepro_minify.candidates.graph.edits import all_values, map_tensors, only, pruned, substituted, untracked
from torchrepro_minify.candidates.graph.program import Program, Step, Tensor, Value, Values

Piece = tuple[Step, ...]
"""In the program's order. The value of the last step is compared."""
Survey = tuple[Program, dict[str, Piece]]
"""With the piece behind each input and output."""
_MAX_STEPS, _MAX_STEPS_IN_PAIRS, _MAX_ELEMENTS = 400, 120, 2**26
_MAX_DRAWS = 6
_STEADY = 0.5
"""As every input of a draw, it leaves only chance in the result, and is a valid rate, weight and spread."""
_WORTH_PAIRS = 12
"""A smaller graph is bisected sooner than its pairs are compiled."""
_LIBRARY_CALL = re.compile(r"linear|conv|mm$|matmul|einsum|attention")
"""Inductor hands these to libraries, and each would split the survey's one kernel file, at seconds a piece."""
_VIEWS = ("view", "reshape", "permute", "transpose", "t", "T", "mT", "squeeze", "unsqueeze", "expand", "flatten")
_EVERYDAY = (*_VIEWS, "add", "sub", "mul", "neg", "contiguous", "clone", "detach")


def _is_everyday(step: Step, known: Mapping[str, Value]) -> bool:
    """Every model does this in float32, so by itself it is no suspect."""
    values = [known[name] for name in (step.name, *step.uses) if name in known]
    return step.op in _EVERYDAY and all(value.dtype == "float32" for value in values if isinstance(value, Tensor))


def _with_its_makers(step: Step, usable: Mapping[str, Step]) -> Piece:
    """The steps that make its operands, and behind a view those that make what it views."""
    names, waiting = {step.name}, list(step.uses)
    while waiting:
        if (maker := usable.get(waiting.pop())) and maker.name not in names:
            names.add(maker.name)
            waiting += maker.uses if maker.op in _VIEWS else ()
    return tuple(other for other in usable.values() if other.name in names)


def _operands(piece: Piece, known: Mapping[str, Value]) -> list[str]:
    own = {step.name for step in piece}
    return list(dict.fromkeys(name for step in piece for name in step.uses if name in known and name not in own))


def _side_by_side(program: Program, values: Values, pieces: list[Piece]) -> Survey:
    made = [dict(zip(program.inputs, c, strict=True)) | found for c, found in zip(program.calls, values, strict=True)]
    inputs: dict[str, str] = {}
    steps: list[Step] = []
    outputs: list[str] = []
    owners: dict[str, Piece] = {}
    for piece in pieces:
        operands = _operands(piece, made[-1])
        names = {name: f"{name}_for_{piece[-1].name}" for name in (*operands, *(step.name for step in piece))}
        inputs |= {names[name]: name for name in operands}
        steps += [replace(substituted(step, names), name=names[step.name]) for step in piece]
        outputs.append(steps[-1].name)
        owners |= dict.fromkeys(names.values(), piece)

    def alone(value: Value) -> Value:
        return replace(value, storage=0, parameter=False) if isinstance(value, Tensor) else value

    calls = tuple(tuple(alone(call[name]) for name in inputs.values()) for call in made)
    return replace(program, inputs=tuple(inputs), calls=calls, steps=tuple(steps), outputs=tuple(outputs)), owners


def _one_of_each(pieces: list[Piece], known: Mapping[str, Value]) -> list[Piece]:
    """The layers of a deep model repeat the same pieces."""

    def kind(piece: Piece) -> tuple[object, ...]:
        operands = _operands(piece, known)
        names = {name: f"_{place}" for place, name in enumerate([*operands, *(step.name for step in piece)])}
        types = ((v.dtype, v.shape, v.stride) if isinstance(v := known[name], Tensor) else v for name in operands)
        return *types, *(substituted(step, names).code for step in piece)

    return list({kind(piece): piece for piece in reversed(pieces)}.values())[::-1]


def cut_out(program: Program, piece: Piece, values: Values) -> Program:
    """As it stood in the survey. Returning a value on the way would store it, and so undo a fusion."""
    return pruned(replace(only(program, {step.name for step in piece}, values), outputs=(piece[-1].name,)))


def surveys(program: Program, values: Values) -> Iterator[Survey]:
    """Each step alone, and then each with the steps that feed it."""
    known = all_values(program, values)
    defined = {*program.inputs, *(step.name for step in program.steps)}
    usable = {
        step.name: step
        for step in program.steps
        if not step.has_effect and not _LIBRARY_CALL.search(step.op) and isinstance(known.get(step.name), Tensor)
        if defined.intersection(step.uses) <= set(known)
    }
    singles: list[Piece] = [(step,) for step in usable.values()]
    pairs = [_with_its_makers(step, usable) for step in usable.values() if step.op not in _VIEWS]
    pairs = [piece for piece in pairs if len(piece) > 1 and program.ops > _WORTH_PAIRS]
    for pieces, most in ((singles, _MAX_STEPS), (pairs, _MAX_STEPS_IN_PAIRS)):
        suspects = [piece for piece in pieces if not all(_is_everyday(step, known) for step in piece)]
        survey, owners = _side_by_side(program, values, suspects)
        if not _fits(survey, most):
            survey, owners = _side_by_side(program, values, _one_of_each(suspects, known))
        if _fits(survey, most):
            yield survey, owners


def _fits(survey: Program, most: int) -> bool:
    return 0 < len(survey.steps) <= most and sum(tensor.numel for tensor in survey.tensors) <= _MAX_ELEMENTS


def _of_random_steps(program: Program, values: Values, names: Collection[str]) -> Survey:
    drawing: list[Piece] = [(step,) for step in program.steps if step.draws and step.name in names]
    return _side_by_side(program, values, _one_of_each(drawing, all_values(program, values))[:_MAX_DRAWS])


def survey_of_random_gradients(program: Program, values: Values) -> Survey:
    """Each kind of random step that a gradient passes through, on the inputs that it had."""
    tracked = [name for name, value in values[-1].items() if isinstance(value, Tensor) and value.requires_grad]
    return _of_random_steps(program, values, tracked)


def survey_of_draws(program: Program, values: Values) -> Program:
    """Each kind of random step twice over, on steady inputs."""
    survey = _of_random_steps(program, values, values[-1])[0]
    steps = tuple(twin for step in survey.steps for twin in (step, replace(step, name=f"{step.name}_again")))

    def steady(_: str, tensor: Tensor) -> Tensor:
        constant = replace(tensor, fill="constant", data=None, low=_STEADY, high=_STEADY)
        return replace(untracked(constant if tensor.is_float else tensor), dynamic=())

    return map_tensors(replace(survey, steps=steps, outputs=tuple(step.name for step in steps)), steady)
