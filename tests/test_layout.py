"""The table of layers in `docs/contributing.md` is true of the module."""

import re

from helpers import ROOT


def test_every_module_imports_only_those_listed_after_it():
    page = (ROOT / "docs" / "contributing.md").read_text()
    order = re.findall(r"`(\w+)`", "".join(re.findall(r"^\|.*\|$", page, re.M)))
    assert sorted(order) == sorted(path.stem for path in ROOT.glob("nlbandit/[a-z]*.py"))
    for place, module in enumerate(order):
        source = (ROOT / "nlbandit" / f"{module}.py").read_text()
        imports = re.findall(r"from nlbandit(?:\.(\w+) import| import (.*))", source)
        imported = {name for one, many in imports for name in (one or many).split(", ")}
        assert imported <= set(order[place + 1 :]), module
