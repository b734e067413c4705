"""How a test moves a hypothesis, when hypotheses make a root cause, and when a patch is a fix."""

from collections.abc import Sequence
from typing import Any

from autodebugger.journal.rules import Ports, rule

CONFIRMED_ABOVE = 0.8
REPRODUCED = 0.85
FAILED_REPRODUCTION = 0.2
LEAST, MOST = 0.01, 0.97
_DOUBT = 3.0


@rule
def hypothesis_after_test(
    ports: Ports, reproduces: bool, weight: float, decisive: bool, measured: float | None
) -> dict[str, Any]:
    """`before` is the hypothesis as it stood, and `says` the test's reading."""
    belief, supported = ports["before"]["belief"], ports.get("says") == "supports"
    if ports.get("says") not in ("supports", "refutes"):
        return {name: ports["before"][name] for name in ("state", "belief", "probability")}
    if reproduces and supported:
        belief = max(belief, REPRODUCED, measured or 0)
    elif reproduces:
        belief = min(belief - FAILED_REPRODUCTION, CONFIRMED_ABOVE)
    elif supported or not decisive:
        odds = belief / (1 - belief) * (weight if supported else 1 / min(weight, _DOUBT))
        belief = odds / (1 + odds)
    else:
        return {"state": "rejected", "belief": LEAST, "probability": LEAST}
    belief = round(min(max(belief, LEAST), MOST), 3)
    return {
        "state": "confirmed" if belief > CONFIRMED_ABOVE else "active",
        "belief": belief,
        "probability": belief if measured is None else min(belief, measured),
    }


@rule
def root_cause(ports: Ports, symptoms: Sequence[str]) -> dict[str, Any]:
    """The confidence is null unless the confirmed hypotheses account for every symptom."""
    causes = [
        cause
        for name, cause in ports.items()
        if name.startswith("hypothesis") and cause["belief"] > CONFIRMED_ABOVE and cause["cites"]
    ]
    if not causes or set(symptoms) - {each for cause in causes for each in cause["explains"]}:
        return {"confidence": None}
    return {"confidence": min(cause["probability"] for cause in causes)}


@rule
def verdict(ports: Ports, needed: Sequence[str], doubted: bool) -> dict[str, Any]:
    """Each check is a port. The first `needed` one is about the replica, and rejects nothing."""
    if any(
        result == "failed" for name, result in ports.items() if name not in (needed[0], "cause")
    ):
        return {"outcome": "rejected"}
    shown = ports.get("cause") == "confirmed" and all(ports.get(n) == "passed" for n in needed)
    return {"outcome": "fixed" if shown and not doubted else "proposed"}


@rule
def run_outcome(ports: Ports) -> dict[str, Any]:
    """From the best `verdict`, the `cause`, and whether the `symptom` showed."""
    if "verdict" in ports:
        return {"outcome": ports["verdict"]}
    if "cause" in ports:
        return {"outcome": "diagnosed"}
    shown = ports.get("symptom") != "not_reproduced"
    return {"outcome": "inconclusive" if shown else "not_reproduced"}
