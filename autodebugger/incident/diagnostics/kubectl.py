"""The guard of kubectl: reading verbs, on kinds of resource that are not secrets."""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import yaml

from autodebugger.incident.diagnostics.grammar import AllowedOptions, parse, split_command
from autodebugger.incident.diagnostics.subprocesses import CommandOutput, run_program
from autodebugger.settings import Settings
from autodebugger.support.errors import InputError, RefusedError, UnreachableError
from autodebugger.support.redaction import MARK, Redactor

LOG_LINES = 1000

_NAME, _TEXT, _NUMBER = r"\w[\w.:-]*", r"[^-].*", r"\d{1,9}"
_NAMESPACE = AllowedOptions(valued={"-n --namespace": _NAME})
_SELECTION = _NAMESPACE | AllowedOptions("-A --all-namespaces", {"-l --selector": _TEXT})
# Templates are left out: they can print a value without the name that marks it as secret.
_OUTPUT = AllowedOptions("--no-headers", {"-o --output": "wide|name|json|yaml"})
_SORTING = AllowedOptions(valued={"--sort-by": _TEXT, "--field-selector": _TEXT})
_VERBS = {
    "get": _SELECTION | _OUTPUT | _SORTING | AllowedOptions("--show-labels --ignore-not-found"),
    "describe": _SELECTION,
    "logs": _NAMESPACE
    | AllowedOptions(
        "-p --previous --timestamps --all-containers --prefix",
        {
            "-c --container --since": _NAME,
            "--since-time": r"\d[\w.:+-]*",
            "--tail": _NUMBER,
            "-l --selector": _TEXT,
        },
    ),
    "events": _NAMESPACE
    | AllowedOptions(
        "-A --all-namespaces --no-headers",
        {"-o --output": "name|json|yaml", "--for --types": r"\w[\w.,/-]*"},
    ),
    "top": _SELECTION | _SORTING | AllowedOptions("--containers --no-headers"),
    "rollout status": _NAMESPACE,
    "rollout history": _NAMESPACE | AllowedOptions(valued={"--revision": _NUMBER}),
    "auth can-i": _NAMESPACE | AllowedOptions("--list"),
    "api-resources": _OUTPUT,
    "api-versions": AllowedOptions(),
    "cluster-info": AllowedOptions(),
    "version": AllowedOptions(valued={"-o --output": "json|yaml"}),
}
_NAMING_RESOURCES = ("get", "describe", "top", "rollout status", "rollout history")
_TAKING_NO_OPERAND = ("events", "api-resources", "api-versions", "cluster-info", "version")
_KINDS = frozenset(
    """all pods pod po services service svc endpoints ep endpointslices endpointslice nodes node no
    namespaces namespace ns events event ev configmaps configmap cm deployments deployment deploy
    replicasets replicaset rs statefulsets statefulset sts daemonsets daemonset ds jobs job cronjobs
    cronjob cj ingresses ingress ing networkpolicies networkpolicy netpol horizontalpodautoscalers
    horizontalpodautoscaler hpa poddisruptionbudgets poddisruptionbudget pdb persistentvolumes
    persistentvolume pv persistentvolumeclaims persistentvolumeclaim pvc storageclasses storageclass
    sc resourcequotas resourcequota quota limitranges limitrange limits""".split()  # noqa: SIM905
)
_GROUP = re.compile(r"\.(?:v\d\w*\.)?(?:apps|batch|autoscaling|policy|\w+\.k8s\.io)$")
_DOWN = re.compile(
    r"connection to the server .* was refused|Unable to connect to the server|must be logged in"
)
_COPY_OF_THE_OBJECT = "kubectl.kubernetes.io/last-applied-configuration"
# Before 1.31, kubectl puts no blank line between the entries of a config map.
_DESCRIBED_ENTRY = re.compile(r"^(\S+):\n----\n(?s:.*?)(?=\n+\S+:\n----\n|\n+BinaryData|\Z)", re.M)

# A variable of a container, with the lines that continue its value; an option, and the next line.
_DESCRIBED_VALUE = re.compile(
    r"^( +)(?P<name>[\w.-]+): +(?P<value>(?!<set to |<none>|\(v1:)\S.*(?:\n+\1 .*)*)",
    re.M,
)
_DESCRIBED_OPTION = re.compile(r"^( +)(?P<name>--?[\w-]+)(?:=|\n\1(?!--))(?P<value>.+)", re.M)


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """kubectl writes the texts `=` and `<<` bare, and PyYAML takes them for types that it lacks."""


for _tag in ("value", "merge"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _Loader.construct_yaml_str)


@dataclass(frozen=True)
class KubectlCall:
    words: list[str]
    """What follows `kubectl` and the choice of cluster."""
    output: str | None


def reading_kubectl(command: str, settings: Settings) -> KubectlCall:
    words = split_command(command)
    words = words[words[0] == "kubectl" :]
    while words and re.match(r"-n|--namespace\b", words[0]) and len(words) > 2:
        taken = 2 if words[0] in ("-n", "--namespace") else 1
        if words[taken].startswith("-"):
            break
        words = [*words[taken:], *words[:taken]]
    verb = next((v for v in _VERBS if words[: len(v.split())] == v.split()), None)
    if verb is None:
        raise RefusedError(
            f"`kubectl {' '.join(words[:2])}` is not allowed.",
            f"Begin with one of: {', '.join(_VERBS)}.",
        )
    parsed = parse(f"kubectl {verb}", words[len(verb.split()) :], _VERBS[verb])
    if verb in _TAKING_NO_OPERAND and parsed.operands:
        raise RefusedError(f"`kubectl {verb} {parsed.operands[0]}` is not allowed.")
    if verb in _NAMING_RESOURCES and not parsed.operands:
        raise InputError(f"kubectl {verb} needs a kind of resource.", "Such as deployments.")
    for kind in _kinds(parsed.operands, first_is_kind=verb in _NAMING_RESOURCES):
        _check_kind(kind, settings.kube_resources)
    added = []
    if verb == "rollout status":
        added = ["--watch=false"]
    elif verb == "logs" and not parsed.has("--tail"):
        added = [f"--tail={LOG_LINES}"]
    elif verb == "get" and not parsed.has("-o", "--output"):
        added = ["--output="]  # A kuberc file may name a form, and secrets are hidden by the form.
    words = [*verb.split(), *parsed.operands, *parsed.option_words, *added]
    return KubectlCall(words, parsed.value("-o", "--output"))


def _kinds(operands: Sequence[str], first_is_kind: bool) -> list[str]:
    named = [
        operand.partition("/")[0]
        for number, operand in enumerate(operands)
        if "/" in operand or (first_is_kind and number == 0)
    ]
    return [kind for kinds in named for kind in kinds.lower().split(",")]


def _check_kind(kind: str, more: Sequence[str]) -> None:
    if kind.partition(".")[0] in ("secret", "secrets"):
        raise RefusedError("Secrets are never read.")
    if _GROUP.sub("", kind) not in _KINDS and kind not in map(str.lower, more):
        raise RefusedError(
            f"{kind!r} is not a kind of resource that may be read.",
            "Workloads, nodes, events, networking, storage and config maps may. "
            "The setting kube_resources adds more.",
        )


def cluster_command(words: Sequence[str], settings: Settings) -> list[str]:
    """The whole command. It names the context, so that it runs where it was approved to."""
    program = ["kubectl", *([f"--kubeconfig={settings.kubeconfig}"] if settings.kubeconfig else [])]
    context = settings.kube_context
    if not context:
        current = run_program([*program, "config", "current-context"], settings.diagnostic_timeout)
        context = current.stdout.strip() if current.exit_status == 0 else ""
        # Outside a pod, kubectl would now try whatever listens on localhost:8080.
        if not context and (settings.kubeconfig or "KUBERNETES_SERVICE_HOST" not in os.environ):
            raise UnreachableError(
                f"kubectl has no cluster to talk to ({current.complaint}).",
                "Choose a context, or set AD_KUBECONFIG and AD_KUBE_CONTEXT.",
            )
    return [*program, *([f"--context={context}"] if context else []), *words]


def cluster_name(argv: Sequence[str]) -> str:
    named = (word.partition("=")[2] for word in argv[:3] if word.startswith("--context="))
    return f"the Kubernetes cluster {next(named, 'that this pod is in')}"


def check_reached(argv: Sequence[str], output: CommandOutput) -> None:
    if output.exit_status and _DOWN.search(output.stderr):
        raise UnreachableError(
            f"Cannot reach {cluster_name(argv)}: {output.complaint}",
            "Check its address and your credentials with `kubectl cluster-info`.",
        )


def without_secrets(output: CommandOutput, form: str | None, redactor: Redactor) -> CommandOutput:
    """Hide values under secret names, where the name and the value stand on different lines."""
    if form not in ("json", "yaml") or not output.stdout.strip():
        text = _DESCRIBED_ENTRY.sub(
            lambda entry: (
                f"{entry[1]}:\n----\n{MARK}" if redactor.is_secret(entry[1]) else entry[0]
            ),
            output.stdout,
        )
        for pattern in (_DESCRIBED_VALUE, _DESCRIBED_OPTION):
            text = _hidden(text, pattern, redactor)
    elif output.truncated or output.timed_out:
        raise InputError(
            f"The {form.upper()} is too large, or too slow, to check it for secrets.",
            "Ask for fewer objects, by name, namespace or label.",
        )
    elif form == "json":
        text = json.dumps(redactor.data(_trimmed(json.loads(output.stdout))), indent=1)
    else:
        data = yaml.load(output.stdout, _Loader)
        text = yaml.safe_dump(redactor.data(_trimmed(data)), sort_keys=False, allow_unicode=True)
    return output.model_copy(update={"stdout": text})


def _hidden(text: str, pattern: re.Pattern[str], redactor: Redactor) -> str:
    """A match under an ordinary name is skipped only past that name: its value may hold another."""
    pieces, done, position = [], 0, 0
    while found := pattern.search(text, position):
        position = found.end("name")
        if redactor.is_secret(found["name"], found["value"]):
            pieces += [text[done : found.start("value")], MARK]
            done = position = found.end()
    return "".join(pieces) + text[done:]


def _trimmed(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _trimmed(value) for key, value in data.items() if key != _COPY_OF_THE_OBJECT}
    return [_trimmed(item) for item in data] if isinstance(data, list) else data
