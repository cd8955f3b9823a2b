"""The passes of the source route. Each proposes smaller scripts to the search, and knows nothing of the failure."""

from torchrepro_minify.candidates.source.passes import classes, cuts, expressions, functions, rounds, statements
from torchrepro_minify.candidates.source.passes.work import Pass, Work

OPENING: tuple[Pass, ...] = (
    cuts.drop_unexecuted,
    cuts.slice_back,
    statements.shorten_loops,
    expressions.shorten_long_loops,
)
REPEATED: tuple[Pass, ...] = (
    statements.delete_statements,
    statements.unwrap_blocks,
    expressions.replace_by_values,
    functions.drop_parameters,
    expressions.replace_by_parts,
    classes.dissolve_classes,
    functions.inline_calls,
    expressions.drop_elements,
    functions.inline_variables,
    rounds.hand_values_in,
    expressions.shrink_numbers,
    cuts.drop_unexecuted,
)


def reduce_script(work: Work) -> bool:
    """False if time ran out first."""
    return work.search.run([work.bind(reduce) for reduce in OPENING], [work.bind(reduce) for reduce in REPEATED])
