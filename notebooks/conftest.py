"""After nbval has run a numbered notebook from the top, go on in its kernel as a reader would."""

import inspect
import os
import tempfile

import pytest
from nbval.plugin import IPyNbFile

# Under pytest, a notebook starts from an empty folder and leaves nothing in the checkout.
_out = tempfile.TemporaryDirectory()
os.environ["NLBANDIT_OUT"] = _out.name


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector: pytest.Collector) -> object:
    report = yield
    if isinstance(collector, IPyNbFile) and collector.path.name[0].isdigit():
        report.result += [
            Fiddle.from_parent(collector, name=name) for name in ("cells_again", "typed_values")
        ]
    return report


class Fiddle(pytest.Item):
    def runtest(self) -> None:
        getattr(self, self.name)()

    def cells_again(self) -> None:
        """Bottom to top, so each cell meets what it and all later cells have left behind."""
        for cell in reversed(self.parent.nb.cells):
            if cell.cell_type == "code":
                self.execute(cell.source)

    def typed_values(self) -> None:
        self.execute(f"{inspect.getsource(_type_into_widgets)}\n_type_into_widgets(globals())")

    def execute(self, code: str) -> None:
        # A widget catches its function's error and only shows it, so the reply would say "ok".
        messages = []
        self.parent.kernel.kc.execute_interactive(code, output_hook=messages.append, timeout=600)
        for message in messages:
            if message["msg_type"] == "error":
                pytest.fail("\n".join([code, *message["content"]["traceback"]]), pytrace=False)


def _type_into_widgets(names: dict) -> None:
    """Runs in the kernel. Each round gives all of a widget's controls an odd value at once."""
    import ipywidgets

    def odd_values(control: ipywidgets.Widget) -> list:
        if hasattr(control, "options"):
            first, last = 0, len(control.options) - 1
            several = isinstance(control.index, tuple)
            return [(), (first,), (first, last)] if several else [first, last]
        if isinstance(control.value, bool):
            return [True, False]
        if isinstance(control.value, str):
            return ["", " ", "$\\frac{ $ <b> 你好 🙂 " * 40]
        if not hasattr(control, "min"):
            return [0, -7, 10**9]
        low, high = control.min, control.max
        if hasattr(control, "base"):
            low, high = control.base**low, control.base**high
        between = type(low)(low + 0.123 * (high - low))  # a slider's readout ignores its step
        if isinstance(control.value, tuple):
            return [(low, low), (between, high), (high, high)]
        return [low, between, high]

    found = [getattr(value, "widget", value) for value in list(names.values())]
    for widget in {each for each in found if isinstance(each, ipywidgets.interactive)}:
        controls = [each for each in widget.kwargs_widgets if isinstance(each, ipywidgets.Widget)]
        for control in [] if widget.manual else controls:
            control.unobserve(widget.update, "value")  # one update a round, not one a control
        for turn in range(3):
            for control in controls:
                values = odd_values(control)
                trait = "index" if hasattr(control, "options") else "value"
                setattr(control, trait, values[turn % len(values)])
            widget.update()
