"""Faults that others report: which Node conditions and error codes are one, and what would cure it."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from accelpool.api.reasons import CURES, Step, cures_from
from accelpool.api.spec import FaultCondition, Health
from accelpool.api.text import shorten
from accelpool.facts.node import Node, Signal
from accelpool.facts.observed import ReportedFault
from accelpool.vendors import VENDORS
from accelpool.vendors.base import WARN, ConditionRule, Remedies, Vendor

LONGEST_REPORT = 400
"""How much of a condition's message is stored and quoted."""


@dataclass(frozen=True, slots=True)
class _Entry:
    """A condition's reason, or one fault in its message, that says what kind of fault it is."""

    text: str
    remedies: Remedies
    clue: str
    """The words that decided."""
    meaning: str


def _own_rules(signal: Signal, health: Health) -> list[FaultCondition] | None:
    """The pool's entries that match. None if it has none of that type, so that the built-in rule applies."""
    if not (rules := [rule for rule in health.conditions if rule.type == signal.type]):
        return None
    return [
        rule for rule in rules if rule.status == signal.status and signal.reason in (rule.reasons or [signal.reason])
    ]


def raised(node: Node, health: Health, vendor: Vendor) -> Iterator[tuple[Signal, float]]:
    """The conditions that some rule knows, in their bad status, each with the time at which it changed."""
    for signal, changed in zip(node.signals, node.signal_times, strict=True):
        own, rule = _own_rules(signal, health), vendor.condition_rule(signal.type)
        if own is None and rule and rule.status == signal.status:
            from_earlier_boot = rule.message_is_boot_id and signal.message not in ("", node.boot_id) and node.boot_id
            if not from_earlier_boot:
                yield signal, changed
        elif own:
            yield signal, changed


def must_last(signal: Signal, health: Health) -> float:
    own = _own_rules(signal, health)
    return own[0].lasting if own else 0


def _cost(remedies: Remedies) -> int:
    if remedies is WARN:
        return -2
    return CURES.index(remedies[0]) if remedies else -1


def _dearest(choices: Iterable[Remedies]) -> Remedies:
    return max(choices, key=_cost, default=WARN)


def by_code(code: str, health: Health, vendor: Vendor, unknown: Remedies) -> Remedies:
    if code in health.xids:
        return WARN if health.xids[code] == "Ignore" else cures_from(Step(health.xids[code]))
    if code in vendor.code_cures:
        return cures_from(cure) if (cure := vendor.code_cures[code]) else WARN
    return unknown


def _read_entry(text: str, rule: ConditionRule, health: Health, vendor: Vendor) -> _Entry | None:
    cue, words = next(((cue, found[0]) for cue in rule.by_text if (found := re.search(cue.pattern, text))), (None, ""))

    def cure_of(code: str) -> Remedies:
        if cue and code in rule.knows_better and code not in health.xids:
            return cue.remedies
        return by_code(code, health, vendor, cue.remedies if cue else rule.remedies)

    if codes := vendor.error_codes(text) if rule.has_codes else ():
        worst = max(codes, key=lambda code: _cost(cure_of(code)))
        return _Entry(text, cure_of(worst), f"{vendor.code_name} {worst} {words}".strip(), "")
    return _Entry(text, cue.remedies, words, cue.meaning) if cue else None


def _worst_first(texts: Iterable[str], rule: ConditionRule, health: Health, vendor: Vendor) -> list[_Entry]:
    entries = (_read_entry(text, rule, health, vendor) for text in dict.fromkeys(map(str.strip, texts)))
    return sorted(filter(None, entries), key=lambda entry: -_cost(entry.remedies))


def _by_rule(rule: ConditionRule, signal: Signal, health: Health, vendor: Vendor) -> Remedies:
    """Faults pile up in one condition, and the newest takes its reason. So each entry is read, and the worst counts."""
    if entries := _worst_first((signal.reason, *signal.message.split(";")), rule, health, vendor):
        return entries[0].remedies
    # A condition that is only about codes, and names none that can be read, may be about a harmless one.
    return () if rule.has_codes and not rule.by_text else rule.remedies


def shortened(signal: Signal, health: Health, vendor: Vendor) -> str:
    """The condition's message, within LONGEST_REPORT. Its worst entry stays, and then as many others as fit."""
    rule = vendor.condition_rule(signal.type) if len(signal.message) > LONGEST_REPORT else None
    if not (entries := _worst_first(signal.message.split(";"), rule, health, vendor) if rule else []):
        return shorten(signal.message, LONGEST_REPORT)
    worst, *others = entries
    if len(worst.text) > LONGEST_REPORT:
        return f"{worst.clue}: {shorten(worst.text, LONGEST_REPORT - len(worst.clue) - 2)}"
    kept = worst.text
    for entry in others:
        if len(longer := f"{kept}; {entry.text}") <= LONGEST_REPORT:
            kept = longer
    return kept


def vendor_for(fault: ReportedFault, of_pool: Vendor) -> Vendor:
    return next((each for each in VENDORS.values() if each.name == fault.vendor), of_pool)


def decoded(fault: ReportedFault, health: Health, vendor: Vendor) -> str:
    """What the worst of a condition's entries means, where it is only a code."""
    vendor = vendor_for(fault, vendor)
    rule = vendor.condition_rule(fault.source)
    entries = _worst_first((fault.reason, *fault.message.split(";")), rule, health, vendor) if rule else []
    return entries[0].meaning if entries else ""


def remedies_of(fault: ReportedFault, health: Health, vendor: Vendor) -> Remedies:
    """By the pool's present rules, whatever they were when it was reported."""
    vendor = vendor_for(fault, vendor)
    if not fault.source:
        return _dearest(by_code(code, health, vendor, CURES) for code in vendor.error_codes(fault.message))
    signal = Signal(fault.source, fault.status, fault.reason, fault.message)
    if (own := _own_rules(signal, health)) is not None:
        return tuple(step for step in CURES if step in own[0].remedies) if own else WARN
    rule = vendor.condition_rule(fault.source)
    return _by_rule(rule, signal, health, vendor) if rule else WARN


def is_worse(one: Remedies, other: Remedies) -> bool:
    return one != other and _dearest((other, one)) == one
