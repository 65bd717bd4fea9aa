"""Files that are often taken for a model."""

LFS_POINTER = b"version https://git-lfs"

_COMPLAINTS = {
    LFS_POINTER: "is a Git LFS pointer, not the model; fetch the model with 'git lfs pull'",
    b"<": "is an XML or HTML page, not a model; download the raw file instead",
    b"PK\x03\x04": "is a zip archive, perhaps a PyTorch checkpoint; export or unpack the model",
    b"\x1f\x8b": "is compressed with gzip; unpack it first",
    b"{": "is JSON text, not a model",
}


def impostor_complaint(start: bytes) -> str | None:
    """What a file that begins with `start` is instead of a model, and what to do about it."""
    start = start.removeprefix(b"\xef\xbb\xbf").lstrip()
    return next((complaint for mark, complaint in _COMPLAINTS.items() if start.startswith(mark)), None)
