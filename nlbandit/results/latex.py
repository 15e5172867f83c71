"""The summary as a LaTeX table, which needs no package but booktabs."""

import unicodedata

import pandas as pd

from nlbandit.results.digits import measured_column, summary_formats
from nlbandit.results.labels import Labels, label_of, pieces

_ESCAPED = {
    **{sign: f"\\{sign}" for sign in "#$%&_{}"},
    "-": "-{}",  # or two would merge into a dash
    "`": r"\`{}",
    "ß": r"\ss{}",
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}
_GREEK_NAMES = (
    "alpha beta gamma delta varepsilon eta theta kappa lambda mu pi rho sigma tau phi omega"
)
_GREEK = dict(zip("αβγδεηθκλμπρστφω", _GREEK_NAMES.split(), strict=True))
_ACCENTS = {
    "\N{COMBINING GRAVE ACCENT}": "`",
    "\N{COMBINING ACUTE ACCENT}": "'",
    "\N{COMBINING CIRCUMFLEX ACCENT}": "^",
    "\N{COMBINING TILDE}": "~",
    "\N{COMBINING DIAERESIS}": '"',
    "\N{COMBINING RING ABOVE}": "r",
    "\N{COMBINING CARON}": "v",
    "\N{COMBINING CEDILLA}": "c",
}


def booktabs(summary: pd.DataFrame, labels: Labels = None) -> str:
    """A row per name: its seeds, the summary's measure with its interval, and its reward."""
    measured = measured_column(summary)
    columns = list(dict.fromkeys([measured, "avg_reward"]))  # the measure may be the reward
    headings = [_text(column.removeprefix("avg_").capitalize()) for column in columns]
    formats = summary_formats(summary)
    lines = [
        r"% Needs \usepackage{booktabs}. Averages per text, \pm half of the 95% t interval.",
        r"\begin{tabular}{lr" + "r" * len(columns) + "}",
        r"\toprule",
        _row(["Strategy", "Seeds", *headings]),
        r"\midrule",
    ]
    for row in summary.to_dict("records"):
        numbers = {column: _number(row[column], formats[column]) for column in columns}
        if row["seeds"] > 1:
            half_width = row["ci_high"] - row[measured]
            numbers[measured] += rf" \pm {_number(half_width, formats[measured])}"
        # Without the braces, the \\ that ends the row above would take a first [ or * as its own.
        label = "{" + _label(label_of(row["name"], labels)) + "}"
        cells = [label, str(row["seeds"]), *(f"${number}$" for number in numbers.values())]
        lines.append(_row(cells))
    lines += [r"\bottomrule", r"\end{tabular}", ""]
    return "\n".join(lines)


def _row(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _number(value: float, spec: str) -> str:
    digits, _, exponent = format(value, spec).partition("e")
    return rf"{digits} \times 10^{{{int(exponent)}}}" if exponent else digits


def _label(label: str) -> str:
    typeset = [_maths(piece) if is_maths else _text(piece) for piece, is_maths in pieces(label)]
    return "".join(typeset)


def _maths(maths: str) -> str:
    return "$" + "".join(map(_sign_in_maths, maths)) + "$"


def _sign_in_maths(sign: str) -> str:
    """Matplotlib takes any letter in maths, and a bare &. LaTeX takes neither."""
    if sign in _GREEK:
        return f"{{\\{_GREEK[sign]}}}"
    if sign == "&" or not sign.isascii():
        return rf"\mbox{{{_sign_in_text(sign)}}}"
    return sign


def _text(text: str) -> str:
    composed = unicodedata.normalize("NFC", text)  # a letter and its accent become one sign
    return "".join(map(_sign_in_text, composed))


def _sign_in_text(sign: str) -> str:
    """What pdfLaTeX's own fonts cannot set is shown by its code point."""
    if sign in _ESCAPED:
        return _ESCAPED[sign]
    if sign in _GREEK:
        return f"$\\{_GREEK[sign]}$"
    if sign.isascii() and sign.isprintable():
        return sign
    if sign.isspace():
        return " "
    decomposed = unicodedata.normalize("NFD", sign)
    letter = decomposed[0]
    accent = decomposed[1:]
    if letter.isascii() and letter.isalpha() and accent in _ACCENTS:
        return f"\\{_ACCENTS[accent]}{{{letter}}}"
    return f"[U+{ord(sign):04X}]"
