"""`audit report` on real sessions, read in headless Chromium.

With SNAPVM_SCREENSHOTS=DIRECTORY, each test leaves there a picture of the page as it last was.
"""

import json
import os
import re
import socket
import types
from pathlib import Path

import pytest

from browser import Browser
from gaps import STOP_FILE_SYSTEM, catch_up, crash
from harness import wait_until
from outside import NEAR, Server, Site, grant, serving, swallow

ISLAND = re.compile(r'(?<=<script id="data" type="application/json">).*?(?=</script>)')


def markup(port):
    """Tries to get out of the data, to run, to fetch, and to pass for a mark of the template."""
    return (
        f"</script><!--<script>window.taken=1</script><img src=http://{NEAR}:{port}/ "
        "onerror=window.taken=1>{{script}}&lt;"
    )


@pytest.fixture(scope="module")
def case(new_module_daemon, tmp_path_factory):
    """A removed session in which a bit of everything happened, its fork, and their report."""
    directory = tmp_path_factory.mktemp("report")
    (directory / "page").write_text("hello\n" * 500)
    daemon = new_module_daemon(f"--host=mirror.test={NEAR}")
    steps = {}

    def step(name, script, *flags, **options):
        daemon.sh("work", script, *flags, **options)
        steps[name] = int(daemon.ctl_json("show", "work")["lastStep"])

    with serving() as start:
        site, bait = start(Site(directory)), start(Server(swallow))
        hostile = markup(bait.port)
        daemon.create("--name", "work")
        step("write", "printf 'one\\ntwo\\n' > /notes; echo wrote; echo careful >&2")
        step("edit", "sed -i s/two/deux/ /notes; chmod 4755 /notes; ln -s /etc/shadow /link")
        daemon.ctl("fork", "work", "--name", "branch")
        daemon.sh("branch", "echo only-in-the-fork; wget -q http://fork.test/", status=1)
        grant(daemon, "work", "mirror.test", site)
        step("fetch", f"wget -qO /page http://mirror.test:{site.port}/page")
        step("refused", "wget -q http://drop.test/", status=1)

        daemon.ctl("policy", "ask", "work", "--command", "reboot*")
        held = daemon.popen("exec", "work", "--", "reboot")
        (asked,) = wait_until(lambda: daemon.ctl_json("approvals").get("approvals"))
        daemon.ctl("reject", asked["id"], "-m", hostile)
        held.wait()

        label, name = f"--label=why={hostile}", "/<img src=x>\u202e"
        step("markup", f"echo '{hostile}' | tee '{name}'", label)
        controls = r"a\342\200\256b\342\200\213c\0d\377e\033[2Jf\363\240\201\201g\rh"
        step("controls", rf"printf '{controls} \033[8;31mred\033[0m'")
        step("secret", "cat >/dev/null", "-i", "--env=KEY=swordfish", input=b"hunter2\n")
        step("long", "seq 200000")
        # This file is within a step's limit, and over it once it is escaped.
        step("flood", "mkdir /m; cd /m; yes '<<<<<<<' | head -n 13000 > 0; touch $(seq 600)")
        listen = "nc -ll -p 7000 -e sh -c 'echo behind > /late' >/dev/null 2>&1 &"
        step("listen", f"{listen} until netstat -ltn | grep -q :7000; do sleep 0.1; done")
        poke(daemon, "work", 7000)
        daemon.ctl("snapshot", "work")
        daemon.ctl("rm", "work", "branch")

        key, head = daemon.ctl("audit", "key").text, daemon.ctl_json("show", "work")["recordHead"]
        path = directory / "work.html"
        daemon.ctl("audit", "report", "work", "-o", path, "--key", key, "--head", head)
        yield types.SimpleNamespace(
            daemon=daemon, path=path, steps=steps, hostile=hostile, bait=bait, key=key, head=head
        )


def poke(daemon, session, port):
    """Has a guest's server run to its end. That is no step, so what it does falls between two."""
    forward = daemon.popen("forward", session, f"0:{port}")
    host, local = forward.stdout.readline().decode().rsplit(":", 1)
    with socket.create_connection((host, int(local)), timeout=60) as connection:
        assert connection.recv(1) == b""


@pytest.fixture(scope="module")
def chromium():
    with Browser() as browser:
        yield browser


@pytest.fixture
def page(chromium, case, request):
    """The report, freshly opened. No test may leave an error in the browser's console."""
    chromium.open(case.path)
    yield chromium
    if directory := os.environ.get("SNAPVM_SCREENSHOTS"):
        chromium.screenshot(Path(directory) / f"{request.node.name}.png")
    assert chromium.seen("Runtime.exceptionThrown") == []
    assert chromium.seen("Log.entryAdded") == []


def open_step(page, case, name):
    ref = f"work@{case.steps[name]}"
    page.type("#search", ref)
    page.click(".row.step")
    assert page.text("#detail h3").startswith(f"{ref} ")
    return page.text("#detail")


def report(case, path, *args, **options):
    return case.daemon.ctl("audit", "report", *args, "-o", path, **options)


def test_the_top_has_the_verdict_the_forks_the_network_and_the_decisions(page, case):
    assert case.path.stat().st_mode & 0o777 == 0o600
    assert page.text("#verdict") == "The record is intact"
    assert case.key in page.text("#checked") and case.head in page.text("#checked")
    assert "were not read" in page.text("#caveats") and "not signed" in page.text("#caveats")
    assert page.text("#tree li li") == "branch from step 2 · 2 steps · removed 1 refused"

    *refused, allowed = page.texts("#hosts tbody tr")
    assert refused == page.texts("#hosts tr.refused")
    assert [line.split()[0] for line in refused] == ["drop.test", "fork.test"]
    assert re.search(r"allow mirror\.test.*1 allowed.*3\.\d KiB", allowed, re.S)
    decisions = page.text("#decisions")
    assert "added: allow mirror.test:" in decisions
    assert re.search(r"asked command reboot.*rejected command reboot", decisions)


def test_a_step_has_its_output_and_its_diff(page, case):
    open_step(page, case, "write")
    assert page.text("#detail .code .stderr") == "careful"
    assert page.text("#detail .added") == "+one +two"
    shown = open_step(page, case, "edit")
    assert (page.text("#detail .deleted"), page.text("#detail .added")) == ("-two", "+deux")
    assert "mode 0644 -> 4755" in shown and "leads to /etc/shadow" in shown


def test_a_refusal_leads_to_its_step_and_the_address_leads_back(page, case):
    page.click("#hosts tr", "drop.test")
    assert "drop.test" in page.text(".row.refused[aria-selected=true]")
    page.click("#detail .related")
    shown = page.text("#detail")
    assert shown.startswith(f"work@{case.steps['refused']} exec exit 1")
    page.open(case.path, page.run("location.hash"))
    assert page.text("#detail") == shown


def test_search_and_filters_reach_output_diffs_and_forks(page):
    for query, ref in [("CAREFUL", "work@1"), ("+deux", "work@2"), ("in-the-fork", "branch@1")]:
        page.type("#search", query)
        assert page.text("#count").startswith("1 of ")
        assert page.text("#detail h3").startswith(f"{ref} ")
        assert query.lower() in page.texts("#detail mark")
    page.type("#search", "(no such text[")
    assert page.text("#detail") == "Nothing matches."
    page.click("#tree button", "branch")
    page.click("#filters button", "Refused")
    assert "fork.test" in page.text(".row")


def test_what_changed_between_two_steps_is_shown(page):
    page.type("#search", "+behind")
    assert "snapshot taken" in page.text("#detail h3")
    assert page.text("#detail .path") == "/late"


def test_markup_from_a_guest_or_a_caller_stays_text(page, case):
    assert case.hostile in page.text("#decisions")
    open_step(page, case, "markup")
    # In the command, the label, the output and the diff.
    assert [case.hostile in text for text in page.texts("#detail .code")] == [True] * 4
    assert page.text("#detail .path") == r'"/<img src=x>\342\200\256"'
    assert page.run("[window.taken, document.images.length]") == [None, 0]
    fetched = [each["request"]["url"] for each in page.seen("Network.requestWillBeSent")]
    assert fetched == [case.path.as_uri()]


def test_markup_that_did_get_in_could_neither_run_nor_fetch(page, case, tmp_path):
    broken = tmp_path / "broken.html"
    broken.write_text(case.path.read_text().replace("<main>", case.hostile.replace("<!--", "")))
    page.open(broken)
    assert page.run("[window.taken, document.images.length]") == [None, 1]
    assert case.bait.connections == 0
    assert len(page.seen("Log.entryAdded")) >= 2
    page.events.clear()


def test_characters_that_hide_or_reorder_text_are_spelled_out(page, case):
    open_step(page, case, "controls")
    spelled = r"a\xe2\x80\xaeb\u200bc\x00d\xffe\x1b[2Jf\u{e0041}g\r" + "\nh red"
    assert page.texts("#detail .code")[-1].strip() == spelled
    assert page.text("#detail .red") == "red"


def test_every_cut_is_marked_and_says_where_the_rest_is(page, case):
    open_step(page, case, "long")
    start, end = page.texts("#detail .code .text")[-2:]
    assert start.startswith("1\n2\n") and end.endswith("\n200000\n")
    command = page.text("#detail .cut").partition("is not in this page: snapctl ")[2]
    assert b"100000\n" in case.daemon.ctl(*command.split()).stdout

    shown = open_step(page, case, "flood")
    assert "content differs, and is left out" in shown and "More changed than these" in shown
    command = page.text("#detail .note").partition("is in this page: snapctl ")[2]
    assert len(case.daemon.ctl(*command.split(), "--name-status").stdout.splitlines()) == 602
    assert case.path.stat().st_size < 400_000


def test_input_and_environment_are_shown_only_on_request(page, case, tmp_path):
    assert not re.search("swordfish|hunter2", case.path.read_text())
    number = case.steps["secret"]
    path = tmp_path / "part.html"
    report(case, path, "work", "--input", "--from", number, "--to", number, "--no-forks")
    page.open(path)
    assert page.text("#count") == "1 of 1"
    assert "KEY=swordfish" in page.text("#detail") and "hunter2" in page.text("#detail")
    assert f"Only steps {number} to {number}" in page.text("#notes")


def test_a_fork_is_shown_with_its_past_and_an_unanchored_record_is_not_green(page, case, tmp_path):
    path = tmp_path / "branch.html"
    path.write_bytes(report(case, "-", "branch", "--pages").stdout)
    page.open(path)
    assert page.text("#verification.warn #verdict").endswith("no trusted key and no expected head")
    assert "all as signed" in page.text("#checked")
    refs = ["".join(text.split()) for text in page.texts(".row.step .ref")]
    assert refs == ["work@0", "work@1", "work@2", "branch@0", "branch@1"]


def test_a_record_that_fails_its_check_is_reported_as_failed(page, case, tmp_path):
    path = tmp_path / "failed.html"
    wrong = "3:" + case.head.partition(":")[2]
    told = report(case, path, "work", "--head", wrong, "--json", status=1)
    page.open(path)
    assert json.loads(told.stdout)["finding"]["message"] in page.text("#verification.bad")
    assert page.text("#verdict") == "Verification failed"
    assert "failed verification" in page.text("#tree .subject")


def test_a_report_that_cannot_be_made_leaves_the_old_file(case, tmp_path):
    path = tmp_path / "old.html"
    path.write_text("precious")
    assert b"no-such" in report(case, path, "no-such", status=1).stderr
    assert b"999" in report(case, path, "work", "--from", 999, status=1).stderr
    assert b"audit import" in report(case, path, path, status=2).stderr
    assert b"regular file" in report(case, tmp_path, "work", status=1).stderr
    assert path.read_text() == "precious"
    assert os.listdir(tmp_path) == ["old.html"]


def test_a_page_of_2000_steps_draws_only_what_is_in_sight(page, case, tmp_path):
    html = case.path.read_text()
    data = json.loads(ISLAND.search(html)[0])
    rows = data["sessions"][0]["rows"]
    samples = [row for row in rows if row["kind"] == "step"]
    rows[:] = [samples[n % len(samples)] | {"entry": n + 1, "steps": [n]} for n in range(2000)]
    del data["sessions"][1:]
    path = tmp_path / "large.html"
    path.write_text(ISLAND.sub(lambda _: json.dumps(data).replace("<", r"\u003c"), html))

    page.open(path)
    assert page.text("#count") == "2,000 of 2,000"
    page.click(".row")
    page.press("End")
    assert page.text(".row[aria-selected=true] .ref") == "1999"
    assert len(page.texts(".row")) < 60
    page.type("#search", "work@1234")
    assert page.text(".row .ref") == "1234"


def test_what_the_disks_do_not_show_is_marked_and_never_reads_as_unchanged(page, case, tmp_path):
    daemon = case.daemon
    daemon.create("--name", "gaps", "--snapshots", "on-request")
    daemon.sh("gaps", "touch /first")
    daemon.ctl("pause", "gaps")
    daemon.ctl("resume", "gaps")
    daemon.sh("gaps", "touch /second")
    # The snapshot that catches up on step 2 falls inside step 3.
    waiting = daemon.popen("exec", "-i", "gaps", "--", "sh", "-c", "echo up; read x")
    assert waiting.stdout.readline() == b"up\n"
    catch_up(daemon, "gaps")
    waiting.communicate(b"\n", timeout=60)
    daemon.sh("gaps", STOP_FILE_SYSTEM)
    crash(daemon, "gaps", "true")
    report(case, tmp_path / "gaps.html", "gaps")
    page.open(tmp_path / "gaps.html")

    def detail(query):
        page.type("#search", query)
        return page.text("#detail")

    assert "only on request" in detail("gaps@1") and "Not known." in page.text("#detail")
    assert "may be the work of step 1," in detail("asked to pause")
    assert page.text("#detail .path") == "/first"
    assert "may be the work of step 2," in detail("gaps@3")
    assert "did not sync its disk" in detail("gaps@5")
    assert "is not captured: its machine failed" in detail("its machine failed")
    assert "5 gaps in the evidence" in page.text("#totals")
    page.click("#totals button", "gaps in the evidence")
    marks = ["not captured", "not captured", "disk not synced", "not captured", "not captured"]
    assert page.texts(".row .gap") == marks


def test_a_removed_snapshot_hides_no_change(page, case, tmp_path):
    """Last, since it changes the record."""
    case.daemon.ctl("snapshot", "rm", f"work@{case.steps['fetch']}")
    path = tmp_path / "gap.html"
    assert b"could not be read" in report(case, path, "work").stderr
    page.open(path)
    assert "could not be compared" in open_step(page, case, "fetch")
    assert page.text(".row.step .gap") == "not captured"
    assert "all that changed since" in open_step(page, case, "refused")
    assert page.text("#detail .path") == "/page"
