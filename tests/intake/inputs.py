"""Builds the files that users give."""

import io
import tarfile
import zipfile

import nbformat


def as_bytes(content):
    return content.encode() if isinstance(content, str) else content


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(as_bytes(content))
    return folder


def script(folder, content, name="train.py"):
    return write(folder, {name: content}) / name


def notebook(*cells):
    """A heading, then these code cells."""
    v4 = nbformat.v4
    return nbformat.writes(v4.new_notebook(cells=[v4.new_markdown_cell("# Notes"), *map(v4.new_code_cell, cells)]))


def zipped(files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


def tarred(files, compression="gz", extra=()):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode=f"w:{compression}") as archive:
        for name, content in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(as_bytes(content))
            archive.addfile(info, io.BytesIO(as_bytes(content)))
        for info in extra:
            archive.addfile(info)
    return packed.getvalue()
