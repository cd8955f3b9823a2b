"""From what a user has (a script, a notebook, a folder or an archive) to a project that can be run.

Nothing here imports torch or runs the user's code, so the server may call it too. Bad input raises `BadInputError`.
"""

from torchrepro_minify.intake.fields import options_from_fields, options_to_fields
from torchrepro_minify.intake.project import Project
from torchrepro_minify.intake.staging import CAPTURE_MARK, prepare
from torchrepro_minify.intake.upload import Upload, check_upload, pack_files

__all__ = [
    "CAPTURE_MARK",
    "Project",
    "Upload",
    "check_upload",
    "options_from_fields",
    "options_to_fields",
    "pack_files",
    "prepare",
]
