"""rewind --files, what a rewind cannot undo, and the filter on diffs, with real guests."""

import pytest

import snapvm
from harness import MEMORY, wait_until
from outside import Server, grant, greet_and_echo
from policies import set_policy, token
from runs import User
from web import Web, allow

pytest_plugins = ["web_fixtures", "python_fixtures"]

TREE = r"""
mkdir -p /work/src/deep /work/.git /work/out /work/shared /work/closed /work/mine /outside
cd /work
echo 'out/' > .gitignore; echo source > src/a.c; echo b > src/deep/b; echo ref > .git/HEAD
echo object > out/a.o; echo same > same; echo file > was-file; echo kept > /outside/b
head -c 700000 /dev/urandom > large; : > empty; mkfifo pipe; ln -s src/a.c link
echo twin > one; ln one src/two; echo odd > "$(printf 'odd \n\377')"; echo m > mine/m
echo theirs > shared/theirs; echo secret > closed/secret; echo tool > tool; echo r > src/roots
chown -hR 1000:1000 .; chown 7:8 shared/theirs closed/secret; chown 0:0 src/roots closed
chown 1000:50 shared; chmod 3770 shared; chmod 700 closed; chmod 4755 tool; chmod 555 src/deep
touch -d '2020-01-01 00:00' out/a.o; touch -d '2020-01-02 00:00' src/a.c
touch -d '2020-01-03 00:00' tool
"""

DAMAGE = """
cd /work
rm -rf src/deep .git out shared/theirs closed/secret
rm large empty pipe link src/two src/roots odd* was-file
ln -s /outside src/deep; ln -s /outside/b large; mkdir -p was-file/below new/below
echo damaged > src/a.c; echo extra > new/below/file; chmod 644 tool; chmod 777 src
chown 9:9 mine
"""


@pytest.fixture(scope="module")
def daemon(new_module_daemon, web_flags):
    return new_module_daemon(*web_flags)


@pytest.fixture(scope="module")
def work(daemon):
    """A session whose work tree is TREE as of step 1."""
    name = daemon.create("--work-tree", "/work/")
    daemon.sh(name, TREE)
    return name


def differences(daemon, session, ref, path="/work"):
    return daemon.ctl("diff", ref, session, path, "--name-status").text


def test_the_work_tree_comes_back_exactly_and_its_processes_go_on(daemon, work):
    waiter = "cd src; until [ -e /run/go ]; do sleep 0.1; done; cat a.c > /run/seen"
    daemon.sh(work, waiter, "--detach")
    untouched = "stat -c '%i %y' same; stat -c %i . src shared"
    before = daemon.sh(work, f"{untouched}; {DAMAGE} touch /run/built").text

    done = daemon.ctl_json("rewind", work, f"{work}@1", "--files", "--request-id", "once")
    assert done["step"]["kind"] == "RESTORE_FILES"
    assert differences(daemon, work, f"{work}@1") == ""
    assert differences(daemon, work, f"{work}@1", "/outside") == ""
    check = f"""set -e; {untouched}; touch /run/go; [ one -ef src/two ]
        until [ -s /run/seen ]; do sleep 0.1; done; cat /run/seen"""
    assert daemon.sh(work, check).text == f"{before}\nsource"
    times = daemon.sh(work, "stat -c %y out/a.o /run/built src/a.c tool").text.splitlines()
    assert times == sorted(set(times)) and times[0].startswith("2020-01-01")

    again = daemon.ctl_json("rewind", work, f"{work}@1", "--files", "--request-id", "once")
    assert again["step"]["number"] == done["step"]["number"]
    damaged = done["step"]["snapshotBefore"]
    undone = daemon.ctl_json("rewind", work, damaged, "--files")
    assert differences(daemon, work, damaged) == ""
    assert int(undone["changedPaths"]) > 20

    number = done["step"]["number"]
    replayed = daemon.ctl("replay", work, "--from", number, "--to", number).text
    assert "not comparable" in replayed and "put back a snapshot's files" in replayed
    assert (
        "restore files: /work to"
        in daemon.ctl("play", work, "--from", number, "--max-idle", "1ms").text
    )


def test_a_path_comes_back_with_the_parents_that_it_needs_and_no_more(daemon, work):
    daemon.sh(work, "rm -rf /work")
    daemon.ctl("rewind", work, f"{work}@1", "--files", "--path", "src/deep")
    listed = daemon.sh(work, "stat -c '%n %u %a' . $(find *); ls -a / | grep -c snapvm-; true").text
    assert listed.splitlines() == [
        ". 1000 755",
        "src 1000 755",
        "src/deep 1000 555",
        "src/deep/b 1000 644",
        "0",
    ]


def test_what_cannot_be_restored_is_refused_before_any_step(daemon, work):
    daemon.sh(
        work, "rm -rf /work/src; ln -s /outside /work/src; mkdir /work/m; mount -t tmpfs t /work/m"
    )
    set_policy(daemon, work, '[writes]\ndeny = ["/work/.git/hooks"]')
    last = daemon.ctl_json("show", work)["lastStep"]
    for path, cause in {
        "src/deep": b"'/work/src' is a link or a file now",
        "m/file": b"mounted a file system on '/work/m'",
        "/run/go": b"mounted a file system on '/run'",
        "/": b"'/' cannot be restored",
        "never": b"there is no file or directory '/work/never'",
        ".git": b"refuses 'restore /work/.git'",
    }.items():
        refused = daemon.ctl("rewind", work, f"{work}@1", "--files", "--path", path, status=1)
        assert cause in refused.stderr
    assert daemon.ctl_json("show", work)["lastStep"] == last
    set_policy(daemon, work, "version = 1")
    assert b"'/work/m'" in daemon.ctl("rewind", work, f"{work}@1", "--files", status=1).stderr
    stranger = token(daemon, "stranger")
    assert (
        b"no session"
        in daemon.ctl("rewind", work, f"{work}@1", "--files", env=stranger, status=1).stderr
    )
    daemon.sh(work, "umount /work/m")


def test_diff_and_log_show_the_work_alone(daemon, work, client):
    session = snapvm.Session.connect(work, client=client)
    clean = session.restore_files(1)
    step = session.commands.run(
        "for i in $(seq 150); do : > .git/$i; done;"
        "echo new >> src/a.c; echo 2 > out/a.o; : > /etc/x"
    ).step
    refs = (f"{work}@{clean.number}", f"{work}@{step.number}")
    shown = daemon.ctl("diff", *refs, "--work", "--stat")
    assert shown.stdout.decode().splitlines() == [
        " /work/out/a.o | 2 +-",
        " /work/src/a.c | 1 +",
        " 2 files changed, 2 insertions(+), 1 deletion(-)",
    ]
    assert b"--work hid 1 changed path" in shown.stderr
    assert daemon.ctl("log", work, "--work", "--path", "src").text.endswith("M /work/src/a.c")

    rules = snapvm.v1.PathFilter(
        root="/work", ignore_files=[snapvm.v1.PathFilter.IgnoreFile(content=b"out/\r\n")]
    )
    diff = session.diff(session.before(step), step, filter=rules)
    assert ([each.path for each in diff], diff.hidden_paths) == (["/work/src/a.c"], 2)
    *_, latest = session.audit.path_changes("", filter=rules)
    assert [each.path for each in latest.changes] == ["/work/src/a.c"]


def test_a_rewind_lists_what_it_cannot_undo(daemon, work, start, tmp_path, client):
    web, plain = start(Web(tmp_path)), start(Server(greet_and_echo))
    url = web.url("a.test")
    allow(daemon, work, web, f"inspect:{url}")
    daemon.ctl("policy", "deny", work, f"POST {url}/refused")
    grant(daemon, work, "b.test", plain)
    post = f"wget -qO /dev/null --post-data x {url}"
    daemon.sh(work, f"{post}/echo/earlier")
    quiet = f"{work}@{daemon.ctl_json('show', work)['lastStep']}"
    assert daemon.ctl("rewind", work, quiet, "--files").stderr == b""

    daemon.sh(work, f"{post}/events", "--detach")
    wait_until(lambda: "POST /events" in web.lines, "the request that stays open")
    daemon.sh(
        work,
        f"{post}/echo/later; {post}/refused; wget -qO /dev/null {url}/echo/read;"
        f"echo x | nc b.test {plain.port}",
    )
    said = daemon.ctl("rewind", work, work, "--files").stderr.decode()
    assert "not undone: 1 request" in said and f"POST {url}/events (no answer)" in said

    said = daemon.ctl("rewind", work, quiet).stderr.decode()
    web.proceed.set()
    assert "not undone: 2 requests" in said and f"POST {url}/echo/later (200)" in said
    assert f"b.test:{plain.port}" in said
    session = snapvm.Session.connect(work, client=client)
    session.rewind(quiet)
    listed = [each.request.url for each in session.outside_effects.requests]
    assert listed == [f"{url}/events", f"{url}/echo/later"]


def test_between_forks_the_list_starts_where_they_parted(daemon, work, start, tmp_path):
    web = start(Web(tmp_path))
    url = web.url("a.test")
    allow(daemon, work, web, f"inspect:{url}")
    daemon.sh(work, f"wget -qO /dev/null --post-data x {url}/echo/shared")
    fork = daemon.ctl("fork", work).text
    daemon.sh(work, f"wget -qO /dev/null --post-data x {url}/echo/own")
    daemon.sh(fork, "echo forked > same")
    outside = daemon.ctl_json("rewind", work, fork, "--files", "--path", "same")["outside"]
    assert [each["request"]["url"] for each in outside["requests"]] == [f"{url}/echo/own"]
    assert daemon.sh(work, "cat same").text == "forked"

    earlier = daemon.ctl("rewind", fork, f"{work}@1", "--files").stderr
    assert b"sent before this session was forked from it is not listed" in earlier
    for name in (work, fork):
        daemon.ctl("pause", name)
    daemon.ctl("resume", work, fork)
    assert {daemon.ctl_json("show", name)["state"] for name in (work, fork)} == {"RUNNING"}


def test_the_filter_has_the_hosts_rules_whatever_the_guest_does_to_its_own(daemon, tmp_path):
    user = User(daemon, tmp_path)
    (user.repository / ".gitignore").write_text("*.log\n")
    script = "echo hidden > .gitignore; touch hidden a.log; rm -r src"
    size = ["--memory", MEMORY, "--disk", "4G"]
    user.ctl("run", "--image", "busybox", *size, "--name", "ran", "--", "sh", "-c", script)
    step = f"ran@{daemon.ctl_json('show', 'ran')['lastStep']}"
    shown = daemon.ctl("diff", f"{step}^", step, "--work", "--name-status")
    assert shown.text.splitlines()[:3] == [
        "M\t/workspace/.gitignore",
        "A\t/workspace/hidden",
        "D\t/workspace/src",
    ]
    assert b"hid 1 changed path" in shown.stderr
    assert "/workspace/a.log" not in daemon.ctl("log", "ran", "--work").text
    daemon.ctl("rewind", "ran", f"{step}^", "--files")
    assert user.ctl("changes").stdout == b""
