"""Converts between URIs and local paths."""

import re
from pathlib import Path

from pygls import uris

from tflsp.errors import TflspError

# VS Code shows a file's abridged text under this scheme, with the file's own path.
_ABRIDGED_SCHEME = "tflsp:"
_LOCAL_HOST = re.compile(r"^file://localhost/", re.IGNORECASE)
_DRIVE = re.compile(r"file:(?://)?/([A-Za-z])(?::|%3[Aa])")


def path_of(uri: str) -> Path | None:
    """Return a URI's local path; None for a document that is not on disk, such as `untitled:`."""
    if uri.startswith(_ABRIDGED_SCHEME):
        uri = "file:" + uri.removeprefix(_ABRIDGED_SCHEME)
    uri = _LOCAL_HOST.sub("file:///", uri)
    path = uris.to_fs_path(uri) if uri.startswith("file:") else None
    if path is None or "\0" in path:
        return None
    # pygls lowers a drive letter, but the editor must get its paths back as it spells them.
    drive = _DRIVE.match(uri)
    return Path(drive[1] + path[1:] if drive else path)


def has_abridged_scheme(uri: str) -> bool:
    """Return whether a URI names a file's abridged text, and not the file itself."""
    return uri.startswith(_ABRIDGED_SCHEME)


def require_path(uri: str) -> Path:
    """Return a URI's local path, or raise `TflspError`."""
    path = path_of(uri)
    if path is None:
        raise TflspError(f"{uri} is neither open nor a file on disk")
    return path


def uri_of(path: Path) -> str:
    """Return the `file:` URI of a path."""
    return path.absolute().as_uri()
