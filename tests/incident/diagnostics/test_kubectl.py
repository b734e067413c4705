import json
import subprocess

import pytest
import yaml

from autodebugger.incident.diagnostics.kubectl import without_secrets
from autodebugger.incident.diagnostics.subprocesses import CommandOutput
from autodebugger.support.errors import RefusedError, UnreachableError
from autodebugger.support.redaction import Redactor
from tests.support.gate import Operator
from tests.support.kubernetes import kubernetes

pytestmark = pytest.mark.slow

CORE, APPS = "/api/v1/namespaces/shop", "/apis/apps/v1/namespaces/shop"
PASSWORD = "plum-orchard-77"
CONTAINERS = [
    {
        "name": "web",
        "image": "shop:2",
        "args": ["--db-password", PASSWORD],
        "env": [
            {"name": "DB_PASSWORD", "value": PASSWORD},
            {"name": "SIZE_OF_THE_POOL_OF_CONNECTIONS", "value": "small"},
        ],
    }
]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with kubernetes(tmp_path_factory.mktemp("kubernetes")) as cluster:
        cluster.create("/api/v1/namespaces", metadata={"name": "shop"})
        labels, spec = {"app": "web"}, {"containers": CONTAINERS}
        applied = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps({"spec": spec})}
        metadata = {"name": "web-1", "labels": labels, "annotations": applied}
        cluster.create(f"{CORE}/pods", metadata=metadata, spec=spec)
        crashing = {
            "name": "web",
            "image": "shop:2",
            "imageID": "",
            "ready": False,
            "restartCount": 7,
            "state": {"waiting": {"reason": "CrashLoopBackOff"}},
            "lastState": {"terminated": {"reason": "OOMKilled", "exitCode": 137}},
        }
        cluster.api.patch(
            f"{CORE}/pods/web-1/status",
            json={"status": {"phase": "Running", "containerStatuses": [crashing]}},
            headers={"Content-Type": "application/merge-patch+json"},
        ).raise_for_status()
        cluster.create(f"{CORE}/secrets", metadata={"name": "db"}, stringData={"a": PASSWORD})
        data = {"api_token": f"first\n\n{PASSWORD}", "url": "http://stock", "password": PASSWORD}
        cluster.create(f"{CORE}/configmaps", metadata={"name": "web"}, data=data)
        template = {"metadata": {"labels": labels}, "spec": spec}
        deployment = {"selector": {"matchLabels": labels}, "template": template}
        cluster.create(f"{APPS}/deployments", metadata={"name": "web"}, spec=deployment)
        yield cluster


@pytest.fixture
def operator(tmp_path, cluster):
    return Operator(tmp_path, diagnostic_timeout=300)


def kubectl(operator, command):
    return operator("run_kubectl", command=command)


def versions(cluster):
    paths = (f"{CORE}/pods", f"{CORE}/configmaps", f"{APPS}/deployments")
    items = [item for path in paths for item in cluster.api.get(path).json()["items"]]
    return [item["metadata"]["resourceVersion"] for item in items]


def test_a_crash_loop_shows_and_the_question_names_the_cluster(operator):
    output = kubectl(operator, "kubectl -n shop get pods -l app=web -owide")

    assert output["stdout"].splitlines()[1].split()[:4] == ["web-1", "0/1", "CrashLoopBackOff", "7"]
    assert output["command"] == "kubectl --context=test get pods -l app=web -o wide -n shop"
    assert f"the Kubernetes cluster test:\n\n    {output['command']}\n" in operator.questions[0]


@pytest.mark.parametrize(
    "command", ["get po/web-1 cm/web -o json", "get pods,cm -o yaml", "describe po/web-1 cm/web"]
)
def test_secrets_written_into_other_resources_are_hidden(operator, command):
    text = kubectl(operator, f"{command} --namespace=shop")["stdout"]

    assert PASSWORD not in text
    assert all(kept in text for kept in ("OOMKilled", "small", "http://stock", "DB_PASSWORD"))
    if "-o" in command:
        assert len(yaml.safe_load(text)["items"]) == 2


def test_a_form_from_the_users_preferences_lets_no_secret_out(operator, tmp_path, monkeypatch):
    defaults = [{"command": "get", "options": [{"name": "output", "default": "yaml"}]}]
    kind = {"apiVersion": "kubectl.config.k8s.io/v1beta1", "kind": "Preference"}
    (tmp_path / ".kube").mkdir()
    (tmp_path / ".kube/kuberc").write_text(yaml.safe_dump(kind | {"defaults": defaults}))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("KUBERC")
    words = ["kubectl", "get", "po/web-1", "-n", "shop"]
    assert PASSWORD in subprocess.check_output(words, text=True, timeout=300)

    text = kubectl(operator, " ".join(words))["stdout"]
    assert "CrashLoopBackOff" in text
    assert PASSWORD not in text


def test_nothing_found_and_a_missing_object_are_results(operator):
    empty = kubectl(operator, "get jobs.batch -n shop")
    missing = kubectl(operator, "get pod absent -n shop -o json")

    assert (empty["exit_status"], empty["stdout"]) == (0, "")
    assert "No resources found" in empty["stderr"]
    assert missing["exit_status"] == 1
    assert "NotFound" in missing["stderr"]


def test_a_list_of_several_pages_comes_whole(operator, cluster):
    cluster.create("/api/v1/namespaces", metadata={"name": "many"})
    for number in range(510):
        cluster.create("/api/v1/namespaces/many/configmaps", metadata={"name": f"c{number}"})
    assert len(kubectl(operator, "get cm -n many -o name")["stdout"].split()) == 510


def test_a_rollout_is_not_waited_for_and_logs_are_bounded(operator):
    rollout = kubectl(operator, "rollout status deployment/web -n shop")
    logs = kubectl(operator, "logs web-1 -n shop --previous")

    assert (rollout["exit_status"], rollout["stdout"][:7]) == (0, "Waiting")
    assert (logs["exit_status"], logs["command"].split()[-1]) == (0, "--tail=1000")


@pytest.mark.parametrize(
    "command",
    [
        "delete pod web-1 -n shop",
        "-n shop delete pod web-1",
        "-n get delete pod web-1",
        "--namespace=shop scale deployment web --replicas=0",
        "rollout restart deployment/web -n shop",
        "rollout -n status undo deployment/web",
        "exec web-1 -n shop -- true",
        "auth reconcile -f {new}",
        "config set-context other",
        "get pods -n shop; kubectl delete pod web-1 -n shop",
        "get pods -n shop > {new}",
        "get pods --profile=cpu --profile-output={new}",
        "get pods --cache-dir {new}",
        "get pods --kubeconfig={new}",
        "get pods --as=someone",
        "get pods -v=9",
        "get pods -o go-template-file={new}",
        "get pods -n shop -o jsonpath={{..env..value}}",
        "get -f {new}",
        "get pods --watch",
        "cluster-info dump --output-directory={new}",
        "cluster-info dump",
        "get secrets -n shop",
        "get -n shop Secret db -o yaml",
        "get pods,secrets -n shop",
        "get pod/web-1 secret/db -n shop",
        "get secrets.v1. -n shop",
        "describe secret db -n shop",
        "get --raw /api/v1/namespaces/shop/secrets",
        "get serviceaccounts",
    ],
)
def test_a_write_or_a_secret_in_disguise_is_refused(tmp_path, cluster, command):
    operator, before = Operator(tmp_path, kube_resources=["secrets"]), versions(cluster)
    with pytest.raises(RefusedError):
        kubectl(operator, command.format(new=tmp_path / "new"))
    assert operator.questions == []
    assert versions(cluster) == before
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    "command", ["events -l app=web", "events -o wide", "version -o name", "version --no-headers"]
)
def test_an_option_that_the_verb_lacks_is_refused_before_anyone_is_asked(operator, command):
    own = subprocess.run(["kubectl", *command.split()], capture_output=True, timeout=300)
    assert own.returncode == 1

    with pytest.raises(RefusedError, match="not allowed"):
        kubectl(operator, command)
    assert operator.questions == []


@pytest.mark.parametrize(
    "command", ["events -A --no-headers --types=Warning", "events -o yaml", "version -o json"]
)
def test_events_and_the_version_take_their_own_options(operator, command):
    assert kubectl(operator, command)["exit_status"] == 0


def test_settings_add_a_kind_of_resource(tmp_path, cluster):
    operator = Operator(tmp_path, kube_resources=["ClusterRoles"], diagnostic_timeout=300)
    assert "cluster-admin" in kubectl(operator, "get clusterroles cluster-admin")["stdout"]


@pytest.mark.parametrize(("context", "why"), [("gone", "refused"), ("expired", "logged in")])
def test_a_cluster_that_cannot_be_reached_is_named(tmp_path, cluster, context, why):
    operator = Operator(tmp_path, kube_context=context, diagnostic_timeout=300)
    with pytest.raises(UnreachableError, match=f"Kubernetes cluster {context}: .*{why}"):
        kubectl(operator, "get pods")


def test_with_no_context_nothing_is_tried(tmp_path, cluster):
    (tmp_path / "empty").write_text("")
    operator = Operator(tmp_path, answer=False, kubeconfig=tmp_path / "empty")
    with pytest.raises(UnreachableError, match="no cluster"):
        kubectl(operator, "get pods")


def test_the_shipped_restart_of_pods_changes_the_deployment_only_when_run(tmp_path, cluster):
    stamp = "{.spec.template.metadata.annotations.kubectl\\.kubernetes\\.io/restartedAt}"
    restarted = ["kubectl", "get", "deployment/{deployment}", "-n", "shop", f"-ojsonpath={stamp}"]
    action = {
        "choices": {"deployment": "web", "namespace": "shop"},
        "check": {"command": [*restarted, "--allow-missing-template-keys=false"]},
    }
    operator = Operator(tmp_path, remediations={"restart_pods": action}, diagnostic_timeout=300)
    before = versions(cluster)

    rehearsed = operator("execute_remediation", name="restart_pods")
    assert "shop:2" in rehearsed["output"]["stdout"]
    assert versions(cluster) == before

    done = operator("execute_remediation", name="restart_pods", dry_run=False)
    assert (
        done["command"] == "kubectl --context=test rollout restart deployment/web --namespace=shop"
    )
    assert done["outcome"] == "resolved"
    assert versions(cluster) != before


def shown(stdout, form=None):
    output = CommandOutput(command="kubectl", exit_status=0, stdout=stdout, stderr="")
    return without_secrets(output, form, Redactor()).stdout


@pytest.mark.parametrize("gap", ["\n", "\n\n"], ids=["before 1.31", "since 1.31"])
def test_a_described_config_map_loses_its_secrets_and_no_more(gap):
    entries = ["pool:\n----\nsmall", f"DB_PASSWORD:\n----\n{PASSWORD}", "zone:\n----\nnorth"]

    text = shown(f"Data\n====\n{gap.join(entries)}{gap}\nBinaryData\n====\n")

    assert (PASSWORD in text, "small" in text, "north" in text) == (False, True, True)


def test_texts_that_yaml_once_gave_a_meaning_stay_texts():
    text = shown("data:\n  match: =\n  shift: <<\n", "yaml")
    assert yaml.safe_load(text) == {"data": {"match": "=", "shift": "<<"}}


DESCRIBED = """\
Containers:
  web:
    Args:
      --verbose
      --db-password
      §
      --api-token=§
      --no-auth
      --port
      80
    Environment:
      DB_PASSWORD:                        §
      A_VARIABLE_WITH_A_RATHER_LONG_NAME:  north
      SIGNING_KEY:                        §
      API_TOKEN:                          <set to the key 'a' in secret 'b'>  Optional: false
    Mounts:                               <none>
Volumes:
  db-secret:
    Type:        Secret (a volume populated by a Secret)
    SecretName:  db
"""


def test_a_described_pod_loses_its_secrets_however_they_are_laid_out():
    pod = DESCRIBED.replace("§\n      API", "one\n                  two\n      API")
    assert shown(pod.replace("§", "sword fish")) == DESCRIBED.replace("§", "[redacted]")


@pytest.mark.parametrize("form", ["json", "yaml"])
def test_the_argument_after_a_secret_option_is_hidden(form):
    text = shown('{"args": ["--db-password", "swordfish", "--port", "80"]}', form)
    assert yaml.safe_load(text) == {"args": ["--db-password", "[redacted]", "--port", "80"]}
