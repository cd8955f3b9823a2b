"""The passes of the source route. Each proposes smaller scripts to the search, and knows nothing of the failure.

Their order decides which ops are left, and stored fingerprints are made of those.
"""

from torchrepro_minify.candidates.source.passes import classes, cuts, expressions, functions, rounds, statements
from torchrepro_minify.candidates.source.passes.work import Pass, Work

OPENING: tuple[Pass, ...] = (
    statements.unwrap_repeats,
    statements.roll_repeats,
    cuts.drop_unexecuted,
    cuts.slice_back,
    statements.halve_long_blocks,
    statements.shorten_loops,
    expressions.shorten_long_loops,
    expressions.replace_own_calls,
)
REPEATED: tuple[Pass, ...] = (
    statements.delete_statements,
    statements.roll_repeats,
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
)


def _with_what_it_orphans(reduce: Pass) -> Pass:
    """No name tells that a method has lost its last caller."""

    def both(work: Work) -> None:
        before = work.search.best
        reduce(work)
        if work.search.best != before and reduce is not cuts.drop_unexecuted:
            cuts.drop_unexecuted(work)

    return both


def reduce_script(work: Work) -> bool:
    """False if time ran out first."""
    opening, repeated = ([work.bind(_with_what_it_orphans(own)) for own in group] for group in (OPENING, REPEATED))
    return work.search.run(opening, repeated)
