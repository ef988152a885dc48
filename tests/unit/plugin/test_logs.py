import asyncio
import json
from typing import get_args

import pytest

from dflash_operator.api import names
from dflash_operator.cli.logs import JOB_KINDS
from dflash_operator.cli.plugin.log_text import lines_of
from dflash_operator.rollout.model.jobs import JobRequest
from tests.unit.plugin.stories import edited, end_of
from tests.unit.plugin.test_reports import CODES

RUNNING, ENDED, WAITING = {"running": {}}, {"terminated": {}}, {"waiting": {"reason": "ImagePullBackOff"}}


def pod(name, state=RUNNING, revision="a" * 10, container="engine", job=None, init=(), **status):
    status = {"name": container, "state": state, "restartCount": 0, "ready": state is RUNNING} | status
    labels = {"batch.kubernetes.io/job-name": job} if job else {names.REVISION_LABEL: revision}
    phase = "Succeeded" if job and state is ENDED else "Running"
    return {
        "metadata": {"name": name, "labels": labels, "creationTimestamp": name},
        "status": {"phase": phase, "containerStatuses": [status], "initContainerStatuses": init},
    }


def own_name(request):
    return f"{request.path.split('/')[-2]} {request.path.partition('?')[2]}\n"


@pytest.fixture
def logs(dflash, api):
    def logs(flags, *lists, text=(own_name,), resource=None):
        pods = [{"items": each} if isinstance(each, list) else each for each in lists]
        api.routes |= {"/log?": list(text), "/pods?": pods}
        return dflash(f"logs qwen {flags}", resource or end_of("good edit"))

    return logs


def with_a_kept_log():
    body = end_of("failed trial")
    bad, good = body["status"]["history"]
    return edited(body, status={"history": [bad | {"log": "loading\nValueError: no"}, good]}), bad["revision"]


def test_one_pods_log_is_printed_bare_and_several_are_labelled(logs):
    assert logs("--tail 5", [pod("one")]).out == "one container=engine&tailLines=5\n"
    both = [pod("two", revision="b" * 10), pod("one")]
    assert logs("", both).out == "[one] one container=engine\n[two] two container=engine\n"
    assert logs("--revision bbb", both).out == "two container=engine\n"


@pytest.mark.parametrize(
    ("state", "ready", "labels"),
    [(WAITING, False, ["[a previous]"]), (RUNNING, False, ["[a previous]", "[a]"]), (RUNNING, True, [])],
)
def test_the_run_that_crashed_is_shown_until_the_engine_is_ready_again(logs, state, ready, labels):
    lines = logs("", [pod("a", state, lastState=ENDED, restartCount=1, ready=ready)]).out.splitlines()
    assert [line[: line.index("]") + 1] for line in lines if "]" in line] == labels
    assert all(("previous=true" in line) == ("previous]" in line) for line in lines)


def test_an_init_container_that_holds_a_pod_up_speaks_for_it(logs):
    init = [{"name": name, "state": ENDED, "restartCount": 0, "ready": name == "done"} for name in ("done", "failed")]
    assert logs("", [pod("a", WAITING, init=init)]).out == "[a failed] a container=failed\n"


def test_what_was_kept_of_a_crash_is_shown_once_its_pod_is_gone(logs):
    body, bad = with_a_kept_log()
    assert logs(f"--revision {bad}", [pod("a")], resource=body).out == "loading\nValueError: no\n"
    assert logs("--tail 1", [pod("a")], resource=body).out.splitlines()[1:] == [f"[{bad} kept] ValueError: no"]
    assert "ValueError" not in logs("", [pod("a", revision=bad)], resource=body).out
    done = logs(f"--revision {bad} -f", [], resource=body)
    assert (done.status, done.out.count("ValueError")) == (0, 1)


@pytest.mark.parametrize(
    ("flags", "pods", "status", "cause"),
    [
        ("", [], 3, "has no engine pod"),
        ("", [pod("a", WAITING)], 3, "has not started (ImagePullBackOff)"),
        ("--job fetch", [], 3, "has no fetch Job"),
        ("--job fetch -f", [], 3, "has no fetch Job"),
        ("--revision 0000000", [], 2, "has no revision 0000000"),
        ("--job engine", [], 2, "invalid choice"),
    ],
)
def test_no_log_is_explained(logs, flags, pods, status, cause):
    done = logs(flags, pods)
    assert (done.status, done.out, cause in done.err) == (status, "", True)


def test_a_node_that_is_down_does_not_hide_the_other_pods(logs):
    done = logs("", [pod("a"), pod("b")], text=[(500, {"message": "dial failed"}), "fine\n"])
    assert (done.status, done.out, "pod a: dial failed" in done.err) == (3, "[b] fine\n", True)


@pytest.mark.parametrize("flags", ["", "-f"])
def test_a_missing_permission_ends_it(logs, flags):
    done = logs(flags, [pod("a")], text=[(403, {"message": "cannot get pods/log"})])
    assert (done.status, "error: cannot get pods/log" in done.err) == (3, True)


@pytest.mark.parametrize(("verb", "dry_runs"), [("GET", []), ("PATCH", [True])])
def test_only_a_user_who_may_not_get_the_resource_reads_it_by_a_dry_run(logs, api, verb, dry_runs):
    def only_by_that_verb(request):
        return end_of("good edit") if request.method == verb else (403, {"message": "not allowed"})

    assert logs("", [pod("a")], resource=only_by_that_verb).out == "a container=engine\n"
    assert ["dryRun=All" in request.path for request in api.requests if request.method != "GET"] == dry_runs


def test_the_latest_job_is_shown_with_each_of_its_attempts(logs):
    pods = [pod(name, ENDED, container="trial", job=job) for name, job in (("a", "old"), ("b", "new"), ("c", "new"))]
    assert [line.split()[0] for line in logs("--job trial", pods).out.splitlines()] == ["[b]", "[c]"]


def test_a_revisions_job_is_never_guessed(logs, api):
    api.routes["/controllerrevisions/"] = [(403, {"message": "no"})]
    revision = end_of("good edit")["status"]["servingRevision"]
    done = logs(f"--job trial --revision {revision}", [pod("a", ENDED, container="trial", job="other")])
    assert (done.status, done.out, "leave out --revision" in done.err) == (3, "", True)


def test_every_job_that_writes_a_log_can_be_named():
    assert {each.kind for each in get_args(JobRequest)} - set(JOB_KINDS) == {"placeholder", "keep-node"}


def test_following_prints_each_run_once_through_a_crash_an_outage_and_a_new_pod(logs):
    crashed, again = pod("a", WAITING, lastState=ENDED), pod("a", ENDED, lastState=ENDED, restartCount=1)
    lists = [pod("a", WAITING)], [pod("a", ENDED)], [crashed], None, None, None, [again], [again, pod("b", ENDED)], []
    done = logs("-f --revision aaa", *lists)
    assert sorted(line.split()[0] for line in done.out.splitlines()) == ["[a]", "[a]", "[b]"]
    assert (done.status, done.err.count("has not started"), done.err.count("still trying")) == (0, 1, 1)


def test_a_stream_that_is_cut_off_is_resumed_without_repeats(logs):
    def from_now_on(request):
        return "second\n" if "tailLines=0" in request.path else "first\n"

    done = logs("--watch --timeout 500ms", [pod("a")], text=[from_now_on, from_now_on, ""])
    assert (done.status, done.out, "lines may be missing" in done.err) == (0, "[a] first\n[a] second\n", True)


@pytest.mark.parametrize("flags", ["", "-o json", "-f", "-f -o json"])
def test_a_log_cannot_act_on_the_terminal(logs, flags):
    text = f"\x1b[0;36mcolour\x1b[0m\t{CODES}\n".encode() + b"\xff\xfe"
    done = logs(f"--job fetch {flags}", [pod("a", ENDED, container="fetch", job="j")], text=[text])
    assert done.status == 0
    assert done.out.replace("\n", "").isprintable()
    assert ("colour  \\x1b[2J" in done.out) == ("json" not in flags)


def test_json_has_each_line_as_it_was_written_and_where_it_is_from(logs):
    item = {"pod": "a", "container": "engine", "revision": "a" * 10, "source": "current", "line": "\x1b[1m é "}
    text = [f"{item['line']}\n"]
    assert json.loads(logs("-o json", [pod("a")], text=text).out)["items"] == [item]
    assert json.loads(logs("-o json -f --revision aa", [pod("a", ENDED)], [], text=text).out) == item


def test_a_long_line_loses_nothing(logs):
    lines = logs("", [pod("a")], text=["x" * 9_000_000 + "\nend\n"]).out.split()
    assert (sum(map(len, lines[:-1])), lines[-1]) == (9_000_000, "end")


@pytest.mark.parametrize("size", [1, 2, 3, 100])
def test_lines_do_not_depend_on_where_the_pieces_end(size):
    text = "é€\r\n\n10%\r20%\rlast".encode()

    async def pieces():
        for start in range(0, len(text), size):
            yield text[start : start + size]

    async def read():
        return [line async for lines in lines_of(pieces()) for line in lines]

    assert asyncio.run(read()) == ["é€", "", "10%", "20%", "last"]
