"""Shipped remediations meet only stand-in programs here, or files of the test's own."""

import os

import pytest

from autodebugger.investigation.protocol import beliefs, gates
from autodebugger.journal.facts import LiveRequest, RootCause
from autodebugger.journal.log import facts
from autodebugger.problem.exchange import Expectation, Request, Scenario
from autodebugger.session.run import User
from autodebugger.settings import load_settings
from autodebugger.support.errors import InputError, RefusedError, UnreachableError
from tests.support.gate import Operator, stand_ins
from tests.support.outside import need_program
from tests.support.repos import make_repo
from tests.support.servers import free_port, serve

SHIPPED = {
    "restart_pods": (
        {"deployment": "web", "namespace": "shop"},
        "kubectl --context=test get deployment/web --namespace=shop --output=wide",
        "kubectl --context=test rollout restart deployment/web --namespace=shop",
    ),
    "restart_service": (
        {"service": "scratch-shop"},
        "systemctl show --property=Id,LoadState,ActiveState,MainPID scratch-shop",
        "systemctl restart scratch-shop --no-ask-password",
    ),
    "rotate_logs": (
        {"config": "scratch.conf"},
        "logrotate --debug --force scratch.conf",
        "logrotate --force scratch.conf",
    ),
    "flush_dns_cache": ({}, "resolvectl status", "resolvectl flush-caches"),
}


@pytest.fixture(autouse=True)
def ran(tmp_path, monkeypatch):
    return stand_ins(
        tmp_path, monkeypatch, "kubectl", "systemctl", "logrotate", "resolvectl", "heal"
    )


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A service whose pages are files, so that an action can mend one."""
    repo = make_repo(tmp_path_factory.mktemp("site"), {})
    command = ["{python}", "-m", "http.server", "--bind", "127.0.0.1", "{port}"]
    with serve(repo, command, runtime=False) as server:
        yield repo, server.url


def healing(**fields):
    check = {"command": "test -e stand-ins/heal.ran"}
    return {"heal": {"command": "heal", "risk": "low", "check": check, "settle": 0, **fields}}


def execute(operator, name="heal", **arguments):
    return operator("execute_remediation", name=name, dry_run=False, **arguments)


@pytest.mark.parametrize("name", SHIPPED)
def test_a_shipped_action_is_rehearsed_then_shown_with_its_risk_and_run(tmp_path, ran, name):
    choices, rehearsal, command = SHIPPED[name]
    check = {"command": ["grep", "-qxF", command, "stand-ins/log"]}
    own = {name: {"choices": choices, "check": check}}
    operator = Operator(tmp_path, remediations=own, kube_context="test")

    dry = operator("execute_remediation", name=name)
    assert (dry["outcome"], dry["command"], ran()) == ("dry_run", command, [rehearsal])

    done = execute(operator, name)
    assert (done["outcome"], ran()) == ("resolved", [rehearsal, command])
    assert (done["before"]["symptom"], done["after"]["symptom"]) == ("present", "absent")
    assert (
        f"\n    {command}\n\nRisk: {done['risk']}. {done['consequence']}" in operator.questions[1]
    )
    assert operator.audit[1]["approver"].endswith("(terminal)")


def test_the_real_logrotate_takes_the_shipped_commands(tmp_path):
    others = os.environ["PATH"].split(os.pathsep)[1:]
    real = need_program("logrotate", "/usr/sbin", *others)
    # With a state file of its own, it touches nothing outside this folder.
    (tmp_path / "stand-ins/logrotate").write_text(f'#!/bin/sh\nexec {real} --state state "$@"\n')
    (tmp_path / "app.log").write_text("old\n")
    (tmp_path / "own.conf").write_text(f'"{tmp_path}/app.log" {{\nrotate 1\ncreate\n}}\n')
    (tmp_path / "own.conf").chmod(0o600)
    action = {"choices": {"config": "own.conf"}, "check": {"command": "test ! -s app.log"}}
    operator = Operator(tmp_path, remediations={"rotate_logs": action})

    assert "rehearsal succeeded" in operator("execute_remediation", name="rotate_logs")["summary"]
    assert (tmp_path / "app.log").read_text() == "old\n"
    assert execute(operator, "rotate_logs")["outcome"] == "resolved"
    assert (tmp_path / "app.log.1").read_text() == "old\n"


def test_a_shipped_action_is_listed_but_off_until_it_is_configured(tmp_path, ran):
    operator = Operator(tmp_path, remediations={"restart_service": {}, "mine": {"command": "heal"}})
    listed = operator("get_available_remediations", cause="a DNS leak")

    lacks = {offer["name"]: offer["lacks"] for offer in listed["remediations"]}
    assert lacks["flush_dns_cache"] == "a table [remediations.flush_dns_cache]"
    assert (lacks["restart_service"], lacks["mine"]) == ("choices.service", "a risk")
    assert listed["recommended"] is None
    for name in (*lacks, "absent"):
        with pytest.raises(InputError, match=name):
            execute(operator, name)
    assert ran() == []


@pytest.mark.parametrize(
    "user", [User(), User(confirm=lambda _: True, yes=True), User(confirm=lambda _: False)]
)
def test_no_flag_or_setting_approves_it(tmp_path, ran, user):
    opened = {"tool_approval_required": False, "allowed_tools": ["run_local_command"]}
    operator = Operator(tmp_path, remediations=healing(check={"command": "heal check"}), **opened)
    operator.run.user = user
    with pytest.raises(RefusedError, match="approv"):
        execute(operator)
    assert (ran(), operator.audit[0]["outcome"]) == ([], "refused")


def test_each_run_needs_its_own_yes_and_a_check_that_showed_nothing_proves_nothing(tmp_path):
    operator = Operator(tmp_path, remediations=healing())
    assert [execute(operator)["outcome"] for _ in "12"] == ["resolved", "no_symptom"]
    assert len(operator.questions) == 2


def test_a_dry_run_with_nobody_to_ask_runs_nothing(tmp_path, ran):
    operator = Operator(tmp_path, remediations=healing(rehearsal="heal --pretend"))
    operator.run.user = User()
    assert "was not approved" in operator("execute_remediation", name="heal")["summary"]
    assert ran() == []


def test_a_parameter_is_one_of_its_choices_and_stays_one_word(tmp_path, ran):
    choices = {"what": ["a", "b c; touch new"]}
    operator = Operator(tmp_path, remediations=healing(command="heal {what}", choices=choices))
    for wrong in ({}, {"what": "a --force"}, {"what": "a", "other": "a"}):
        with pytest.raises(InputError, match=r"Choose|takes"):
            execute(operator, parameters=wrong)

    assert execute(operator, parameters={"what": choices["what"][1]})["command"] == (
        "heal 'b c; touch new'"
    )
    assert ran() == ["heal b c; touch new"]


def test_an_action_that_fails_or_cannot_start_says_so(tmp_path):
    (tmp_path / "stand-ins/fail").touch()
    failed = execute(Operator(tmp_path, remediations=healing()))
    assert failed["outcome"] == "failed"
    assert "status 4: Access denied" in failed["summary"]
    with pytest.raises(UnreachableError, match="no-such-program"):
        execute(Operator(tmp_path, remediations=healing(command="no-such-program")))


def test_it_is_not_run_when_nothing_could_check_it(tmp_path, ran):
    with pytest.raises(InputError, match="Nothing could show"):
        execute(Operator(tmp_path, remediations=healing(check=None)))
    assert ran() == []


def test_a_url_shows_whether_it_helped(tmp_path, site):
    repo, url = site

    def outcome(command, **check):
        done = execute(Operator(tmp_path, remediations=healing(command=command, check=check)))
        return done["outcome"], done["after"]["detail"]

    assert outcome("heal", url=f"{url}/page")[1].startswith("got 404")
    assert outcome("heal", url=f"http://127.0.0.1:{free_port()}")[0] == "not_resolved"
    assert outcome(["touch", f"{repo}/page"], url=f"{url}/page") == ("resolved", "")
    assert "expected the text 'ok'" in outcome("heal", url=f"{url}/page", text="ok")[1]


@pytest.mark.slow
def test_one_good_answer_is_not_enough_and_a_late_recovery_is_waited_for(tmp_path):
    def outcome(healthy, settle):
        (tmp_path / "looks").write_text("")
        check = {"command": ["sh", "-c", f"echo >>looks; [ $(wc -l <looks) {healthy} ]"]}
        return execute(Operator(tmp_path, remediations=healing(check=check, settle=settle)))[
            "outcome"
        ]

    assert outcome("-eq 2", settle=0) == "not_resolved"
    assert outcome("-gt 2", settle=300) == "resolved"


def test_the_runs_failing_request_is_the_check_by_default(site):
    repo, url = site
    operator = Operator(repo, remediations=healing(command="touch mended", check=None))
    with operator.session as session:
        session.url, session.scenario = (
            url,
            Scenario(Request("GET", "/mended"), Expectation(status=200)),
        )
        done = execute(operator)
    assert (done["outcome"], done["check"]) == ("resolved", f"GET /mended to {url}")


@pytest.mark.parametrize(("answer", "sendings"), [(False, 1), (True, 6)])
def test_the_failing_request_is_polled_only_after_a_yes_to_that(site, answer, sendings):
    repo, url = site
    operator = Operator(repo, remediations=healing(check=None))
    with operator.session as session:
        session.run.user = User(confirm=lambda question: answer or "over and over" not in question)
        session.url, session.scenario = url, Scenario(Request("GET", "/"), Expectation(status=200))
        execute(operator)
        assert len(facts(session.run.journal.events, LiveRequest)) == sendings


def test_the_recommendation_follows_the_confirmed_cause_and_the_lower_risk(tmp_path, ran):
    own = {name: {"choices": choices} for name, (choices, *_) in SHIPPED.items()}
    operator = Operator(tmp_path, remediations=own, kube_context="test")

    def recommended(cause=""):
        return operator("execute_recommended_remediation", cause=cause)["name"]

    with pytest.raises(InputError, match="no confirmed cause"):
        recommended()
    with pytest.raises(InputError, match="No configured remediation suits"):
        recommended("The print spooler sorts wrongly")
    assert recommended("OSError: No space left on device") == "rotate_logs"
    cause = operator.run.record(RootCause(summary="The cache leaks memory", confidence=0.9))
    assert recommended() == "restart_pods"
    assert cause.id in operator.run.journal.events[-1].causal_parent_ids
    assert ran() == [SHIPPED["rotate_logs"][1], SHIPPED["restart_pods"][1]]


def test_in_an_investigation_it_waits_for_the_reproduction(tmp_path):
    operator = Operator(tmp_path, remediations=healing())
    beliefs.propose(operator.session, "The pool is too small", 0.4)
    with pytest.raises(RefusedError, match="reproduced"):
        execute(operator)
    gates.skip_reproduction(operator.run, "It needs production's load")
    assert execute(operator)["outcome"] == "resolved"


def test_it_is_configured_in_toml(tmp_path, monkeypatch):
    toml = """
        [remediations.restart_service]
        choices.service = ["shop", "stock"]
        risk = "medium"
    """
    monkeypatch.chdir(make_repo(tmp_path, {"autodebugger.toml": toml}))
    own = load_settings(tmp_path, lambda _: True).remediations
    offer = Operator(tmp_path, remediations=own)("get_available_remediations")["remediations"][0]

    assert offer["command"] == "systemctl restart {service} --no-ask-password"
    assert (offer["risk"], offer["choices"]) == ("medium", {"service": ["shop", "stock"]})
