"""A call with its outcome on each tree, and what differs between the two."""

from __future__ import annotations

from dataclasses import dataclass, field

from .outcomes import ITEMS, SHORT
from .program import OUTPUT, RESULT, Program, names_in
from .worker import HUNG, Outcome

# Whose call it is, or is near to: that of a test which the patch fixes, of one that passed before, or of neither.
TARGET, PASSING, OTHER, PROPOSED = "target", "passing", "other", "proposed"

PRINTED = f"{OUTPUT}.getvalue()"
WINDOW = 80


@dataclass
class Call:
    program: Program
    origin: str
    callee: str = ""
    is_public: bool = True
    is_inner: bool = False
    # The recorded call that it was derived from, and the kinds and the places of the edits that led here.
    seed: Call | None = None
    edits: tuple[str, ...] = ()
    places: tuple[str, ...] = ()
    cost: float = 0
    before: Outcome = field(default_factory=Outcome)
    after: Outcome = field(default_factory=Outcome)

    @property
    def trouble(self) -> str | None:
        """A hang on one tree is an outcome like any other."""
        troubles = [it.trouble for it in (self.before, self.after) if it.trouble]
        return None if troubles == [HUNG] else next((it for it in troubles if it != HUNG), HUNG if troubles else None)

    @property
    def is_valid(self) -> bool:
        """A patch may rename a private function or change its parameters, since it changes the callers too."""
        is_reshaped = not self.is_public and self.before.is_refused != self.after.is_refused
        return not self.trouble and not (self.before.is_early and self.after.is_early) and not is_reshaped

    def is_repeated_by(self, second: Call) -> bool:
        one, other = (it and (it.expression, it.before, it.after) for it in (self.change(), second.change()))
        return not second.trouble and one == other

    def change(self) -> Change | None:
        before, after = self.before, self.after
        if not self.is_valid or before.is_same_as(after):
            return None
        old, new = _failure(before), _failure(after)
        if old != new:
            kind = "hangs" if after.trouble else "raises" if not old else "returns" if not new else "other_error"
            return Change(self, kind, RESULT, old or before.values.get(RESULT, ""), new or after.values.get(RESULT, ""))
        differing = [it for it, text in before.values.items() if after.values.get(it, text) != text]
        if not differing:
            return None
        altered = [name for name in after.mutated if name not in before.mutated and name in differing]
        # Where a failing test gets another result, that is what it asks for.
        if self.origin == TARGET and not self.edits and RESULT in differing:
            altered = []
        is_brief = (it for it in differing if max(len(before.values[it]), len(after.values[it])) <= SHORT)
        expression = (
            altered[0] if altered else next(is_brief, None) or min(differing, key=lambda it: len(before.values[it]))
        )
        kind = "mutates" if altered else "value" if RESULT in names_in(expression) or expression == PRINTED else "state"
        return Change(self, kind, expression, before.values[expression], after.values[expression])


@dataclass
class Change:
    call: Call
    kind: str
    # What to print once the call has run.
    expression: str
    before: str
    after: str

    def observed(self) -> tuple[Program, str, str]:
        """A program whose last expression shows it, with what that gives on each tree."""
        call, expression, before, after = self.call, self.expression, self.before, self.after
        is_about_values = self.kind in ("value", "state", "mutates")
        prints = any(it.values.get(PRINTED, "''") != "''" for it in (call.before, call.after))
        if is_about_values and max(len(before), len(after)) > 8 * SHORT:
            same = next((at for at, old in enumerate(before) if old != after[at : at + 1]), len(before))
            start = max(same - WINDOW // 4, 0)
            expression = f"repr({expression})[{start}:{start + WINDOW}]"
            before, after = repr(before[start : start + WINDOW]), repr(after[start : start + WINDOW])
        for key in () if is_about_values else (ITEMS, f"sorted({RESULT})"):
            if key in call.before.values or key in call.after.values:
                expression, before, after = key, call.before.values.get(key, before), call.after.values.get(key, after)
        despite_error = is_about_values and call.before.error is not None
        return call.program.observing(expression, despite_error, prints), before, after


def _failure(outcome: Outcome) -> str | None:
    return "TimeoutError" if outcome.trouble else outcome.error[1] if outcome.error else None
