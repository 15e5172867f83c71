"""The summary as a LaTeX table, which needs no package but booktabs."""

import unicodedata

import pandas as pd

_ESCAPED = {sign: f"\\{sign}" for sign in "#$%&_{}"} | {"-": "-{}", "`": r"\`{}", "ß": r"\ss{}"}
_NAMED = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum", "<": "less", ">": "greater"}
_ESCAPED |= {sign: rf"\text{name}{{}}" for sign, name in (_NAMED | {"|": "bar"}).items()}
_GREEK = "alpha beta gamma delta varepsilon eta theta kappa lambda mu pi rho sigma tau phi omega"
_ESCAPED |= {
    sign: f"$\\{name}$" for sign, name in zip("αβγδεηθκλμπρστφω", _GREEK.split(), strict=True)
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))


def booktabs(summary: pd.DataFrame) -> str:
    lines = [
        r"% Needs \usepackage{booktabs}. Averages per text, \pm half of the 95% t interval.",
        r"\begin{tabular}{lrrr}",
        r"\toprule",
        r"Strategy & Seeds & Regret & Reward \\",
        r"\midrule",
    ]
    for row in summary.itertuples():
        half = rf" \pm {row.ci_high - row.avg_regret:.3f}" if row.seeds > 1 else ""
        # The braces keep a first [ or * from the line break before it.
        name = "{" + "".join(map(_as_text, unicodedata.normalize("NFC", row.name))) + "}"
        lines += [
            rf"{name} & {row.seeds} & ${row.avg_regret:.3f}{half}$ & ${row.avg_reward:.3f}$ \\"
        ]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def _as_text(sign: str) -> str:
    """What pdfLaTeX's own fonts cannot set is shown by its code point."""
    letter, accent = (parts := unicodedata.normalize("NFD", sign))[0], parts[1:]
    if sign in _ESCAPED or " " <= sign <= "~":
        return _ESCAPED.get(sign, sign)
    if letter.isascii() and letter.isalpha() and accent in _ACCENTS:
        return f"\\{_ACCENTS[accent]}{{{letter}}}"
    return " " if sign.isspace() else f"[U+{ord(sign):04X}]"
