"""What a check is: a function of the data, and of the results that it asked for."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from typing import Any

from interp_probe.checks.data import AuditData
from interp_probe.errors import InterpProbeError, first_line
from interp_probe.results.audit import CheckStatus, Finding, Severity


class Skip(Exception):
    """The check cannot run on this data. The message says why."""


@dataclass(frozen=True)
class CheckResult:
    """A check that has more to hand on subclasses this."""

    findings: Sequence[Finding] = ()
    columns: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # for rows.csv


Earlier = Mapping[str, CheckResult]
Function = Callable[[AuditData, Earlier], CheckResult]


@dataclass(frozen=True)
class Need:
    met: Callable[[AuditData], object]
    why: str | None = None  # None if the check is for another kind of data, and goes unmentioned


CLASSES = Need(lambda data: data.task.target.classes)


@dataclass(frozen=True)
class Check:
    name: str
    run: Function
    needs: Sequence[Need] = ()
    after: Sequence[str] = ()  # the checks whose results it is given, if they ran


CHECKS: dict[str, Check] = {}


def check(
    name: str, needs: Sequence[Need] = (), after: Sequence[str] = ()
) -> Callable[[Function], Function]:
    """Register a function as a check."""

    def register(function: Function) -> Function:
        CHECKS[name] = Check(name, function, needs, after)
        return function

    return register


def run_checks(data: AuditData) -> tuple[dict[str, CheckResult], list[CheckStatus]]:
    results: dict[str, CheckResult] = {}
    statuses = []
    order = TopologicalSorter({name: own.after for name, own in CHECKS.items()}).static_order()
    for own in (CHECKS[name] for name in order if name in CHECKS):
        unmet = [need.why for need in own.needs if not need.met(data)]
        if None in unmet:
            continue
        try:
            if unmet:
                raise Skip(unmet[0])
            results[own.name] = own.run(data, {n: results[n] for n in own.after if n in results})
            found = len(results[own.name].findings)
            statuses.append(CheckStatus(name=own.name, status="ran", findings=found))
        except Skip as reason:
            statuses.append(CheckStatus(name=own.name, status="skipped", why=str(reason)))
        except InterpProbeError, OSError:
            raise  # the remedy is the user's, and later checks would meet the same wall
        except Exception as error:
            statuses.append(CheckStatus(name=own.name, status="failed", why=first_line(error)))
    return results, statuses


def result_of[R: CheckResult](results: Earlier, kind: type[R]) -> R:
    """The result of this kind, or an empty one."""
    return next((own for own in results.values() if isinstance(own, kind)), kind())


def severity(value: float, high: float, medium: float) -> Severity:
    return "high" if value >= high else "medium" if value >= medium else "low"
