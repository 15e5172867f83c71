"""The tables, figures and notebooks that we have written into a folder, which may be the user's.

A list there holds each one's hash. A file that is not on it, or has been changed, is never deleted.
"""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from nlbandit.errors import warn
from nlbandit.support.files import file_hash, sha256, write_whole

LIST = ".written.json"


def renew(out: Path, contents: Mapping[str, bytes], is_outdated: Callable[[str], object]) -> None:
    """Delete those of our files whose names are outdated, and write these."""
    listed = {}
    with suppress(OSError, ValueError):
        listed = json.loads((out / LIST).read_bytes())
    ours = {path.name: listed[path.name] for path in out.glob("*") if path.name in listed}
    for name in list(ours):
        try:
            if file_hash(out / name) != ours[name]:
                del ours[name]
            elif is_outdated(name):
                (out / name).unlink()
                del ours[name]
        except OSError as error:  # on Windows, if another program has it open
            warn(f"{out / name} may be out of date, and cannot be replaced: {error.strerror}.")
    for name, content in contents.items():
        path = out / name
        if path.is_file() and name not in ours and path.read_bytes() != content:
            kept = path.rename(path.with_stem(f"{path.stem}.kept-{file_hash(path)[:6]}"))
            warn(f"{path} may be your own file, so it was renamed to {kept.name}.")
        write_whole(path, content)
        ours[name] = sha256(content)
    if ours != listed:
        write_whole(out / LIST, json.dumps(ours, indent=1, sort_keys=True).encode())
