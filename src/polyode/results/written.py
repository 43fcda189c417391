"""A given model as the user wrote it."""

from polyode.errors import InputError
from polyode.models.model import Model
from polyode.results.notation import PLAIN, Latex, Plain
from polyode.symbolic import derivative, parse, split, summands


def written_sides(model: Model, notation: Plain) -> list[tuple[str, list[str]]]:
    """Each equation's left side, and the terms of its right side, each with the sign that joins it to the last.

    Only LaTeX sets a term anew. Otherwise it is the user's own text.
    """
    names, rows = (*model.outputs, *model.inputs, model.time), []
    for text in model.written:
        if not (sides := split(text, "=", names)):
            raise InputError(f"{text!r:.40} is not an equation")
        left, terms = notation.verbatim(sides[0]), list[str]()
        if isinstance(notation, Latex):
            name, order = derivative(sides[0], names)
            left = (
                model.transition.left_side(notation, name, model.time)
                if order == 1
                else notation.name(name + "'" * order)
            )
        for minus, term in summands(sides[1], names):
            sign = f" {notation.minus if minus else '+'} " if terms else notation.minus * minus
            if isinstance(notation, Latex):
                parsed = parse(term, names, free=True)
                shown = notation.expression(parsed)
                terms.append(sign + (notation.group(shown) if parsed.is_Add or shown.startswith("-") else shown))
            else:
                terms.append(sign + notation.verbatim(term))
        rows.append((left, terms))
    return rows


def events(model: Model) -> list[str]:
    """The declared starts, and the doses."""
    starts = [f"{PLAIN.name(state)} = {PLAIN.expression(start)}" for state, start in model.start_formulas.items()]
    when = "the start" if model.start_time is None else f"{PLAIN.name(model.time)} = {model.start_time:.10g}"
    doses = [f"{PLAIN.name(state)} gains {PLAIN.expression(amount)}" for state, amount in model.doses.items()]
    return [f"At {moment}: {', '.join(parts)}" for moment, parts in [(when, starts), ("each dose", doses)] if parts]
