"""A hash of the code that a run depends on, so that seeds of two versions are never pooled.

The version number would miss an edit in a checkout. No program can tell whether an edit changes
behaviour, so each one counts, except in code that only starts runs or draws them.
"""

import re
from pathlib import Path

from nlbandit.support.files import sha256

_NO_PART_OF_A_RUN = re.compile(r"results/|plots|study/(?!simulation|player|live_player)")


def code_hash(package: Path) -> str:
    code = ""
    for name in sorted(path.relative_to(package).as_posix() for path in package.rglob("*.py")):
        if not _NO_PART_OF_A_RUN.match(name):
            code += (package / name).read_text("utf-8")  # the same with any line ends
    return sha256(code.encode())[:16]


# Taken once, since a long-lived worker goes on with the code that it has imported.
CODE = code_hash(Path(__file__).parent.parent)
