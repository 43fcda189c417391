"""Any text as LaTeX that pdfLaTeX compiles with amsmath alone."""

import re
import unicodedata
from itertools import groupby

GREEK = dict(
    zip(
        "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ",
        "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi "  # noqa: SIM905
        "psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega".split(),
    )
)
_MATH = {
    **{letter: "\\" + name for letter, name in GREEK.items()},
    **dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΥΧ", (rf"\mathrm{{{letter}}}" for letter in "ABEZHIKMNOPTYX"))),  # Greek capitals
    **{"ο": "o", "ς": r"\varsigma", "∆": r"\Delta", "\\": r"\backslash", "<": "<", ">": ">", "|": "|", "−": "-"},
    **{"°": r"{}^{\circ}", "·": r"\cdot", "⋅": r"\cdot", "×": r"\times", "±": r"\pm", "′": "{}'", "⁄": "/"},
    **{"≤": r"\le", "≥": r"\ge", "≈": r"\approx", "→": r"\to", "∞": r"\infty", "∂": r"\partial", "√": r"\surd"},
}
_TEXT = {
    **{character: "\\" + character for character in "#$%&_{}"},
    **{"^": r"\^{}", "~": r"\~{}", "–": "--", "—": "---", "‘": "`", "’": "'", "“": "``", "”": "''"},
    **{"‰": r"\textperthousand{}", "€": r"\texteuro{}", "£": r"\pounds{}"},
    **{letter: letter for letter in "ßæÆøØœŒłŁı"},
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc"))
_SCRIPTS = {"<sub>": "_", "<super>": "^"}


def escaped(text: str) -> str:
    """For use inside \\text{}. A character that those fonts lack, such as a Chinese one, becomes its code point."""
    parts = []
    for script, run in groupby(text, lambda c: _SCRIPTS.get(unicodedata.decomposition(c).partition(" ")[0])):
        plain = unicodedata.normalize("NFKC", "".join(run))
        inner = "".join(map(_character, re.findall(r"(?s).[\u0300-\u036f]?", plain)))
        parts.append(rf"${{}}{script}{{\text{{{inner}}}}}$" if script else inner)
    return "".join(parts)


def _character(letter: str) -> str:
    """`letter` may have a combining accent after it."""
    if letter in _MATH:
        return f"${_MATH[letter]}$"
    if letter in _TEXT or (letter.isascii() and letter.isprintable()):
        return _TEXT.get(letter, letter)
    base, *accents = list(unicodedata.normalize("NFD", letter))
    if len(accents) == 1 and accents[0] in _ACCENTS and (base.isascii() or base in GREEK) and base.isalpha():
        return letter if letter <= "ÿ" and len(letter) == 1 else f"\\{_ACCENTS[accents[0]]}{{{_character(base)}}}"
    return "".join(f"[U+{ord(character):04X}]" for character in letter)


def width(formula: str) -> int:
    """About how many characters wide it is set."""
    formula = re.sub(r"\\(?:text|mathrm|operatorname|left|right|frac)\b", "", formula)
    return len(re.sub(r"[{}$^_]", "", re.sub(r"\\[A-Za-z]+|\\.", "x", formula)))
