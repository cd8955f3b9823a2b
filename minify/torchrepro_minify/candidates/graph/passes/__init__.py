"""The passes of the graph route. Each proposes smaller programs to the search, and knows nothing of the failure.

A guess comes before them: the ops that the error names or, for a wrong result, those that are wrong in a survey.
"""

from torchrepro_minify.candidates.graph.passes import arguments, bisecting, bodies, inputs, setup, shapes, steps
from torchrepro_minify.candidates.graph.passes.work import Pass, Work

OPENING: tuple[Pass, ...] = (
    shapes.scale_down,
    setup.drop_all_setup,
    bisecting.halve,
    bisecting.cut_tail,
    steps.drop_outputs,
    bisecting.keep_needed_steps,
)
REPEATED: tuple[Pass, ...] = (
    steps.drop_outputs,
    steps.remove_each_of_many,
    bodies.shrink_bodies,
    setup.drop_setup,
    arguments.shorten_lists,
    inputs.simplify_inputs,
    shapes.shrink_shapes,
    arguments.drop_arguments,
    steps.remove_each_step,
)


def reduce_program(work: Work) -> bool:
    """False if time ran out first."""
    return work.search.run([work.bind(reduce) for reduce in OPENING], [work.bind(reduce) for reduce in REPEATED])
