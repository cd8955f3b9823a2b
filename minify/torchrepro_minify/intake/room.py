"""Telling a full disk from bad input, where both raise `OSError`."""

import errno


def is_out_of_room(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
