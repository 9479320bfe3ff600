"""`snapctl run` and profiles, on real guests. scripts/test-agents drives the real agents."""

import hashlib
import io
import json
import signal
import tarfile

import pytest

from harness import MEMORY, QUICK_DEBIAN, wait_until
from outside import NEAR, Site
from runs import KEY, MENU, User, Window, route_to, undo_damage_and_apply
from scripted_model import ScriptedModel
from shell_agent import AGENT, HOST

pytest_plugins = ["web_fixtures"]

# The size at which the images are booted already.
SMALL = ["--memory", MEMORY, "--disk", "4G"]
RUN = ["run", "--image", "busybox", *SMALL]

# Draws its size and the last line typed. For "get", it is refused in the middle of a sequence.
FULL_SCREEN = r"""
draw() { printf '\033[2J\033[1;1Hsize %s\033[3;1Hgot %s.' "$(stty size)" "$last"; }
stty -echo; printf '\033[?1049h\033[?2004h'; trap draw WINCH; draw
while :; do
  read -r line || continue
  last=$line
  case $line in
    get) printf '\033[5;'; wget -q http://refused.test/ 2>/dev/null; printf '1H\303';;
    more) printf '\251!'; continue;;
    ask*) last=$(wget -qO- "http://asked.test:${line#ask }/page");;
    flood) yes 'old output' | head -c 300000;;
    quit) exit 5;;
  esac
  [ "$line" = get ] || draw
done
"""


@pytest.fixture(scope="module")
def daemon(new_module_daemon, web_flags):
    return new_module_daemon(*web_flags)


@pytest.fixture
def user(daemon, tmp_path):
    yield User(daemon, tmp_path)
    daemon.kill_clients()
    if sessions := daemon.sessions():
        daemon.ctl("rm", *sessions)


def test_a_command_runs_as_user_in_a_copy_and_its_session_is_kept(user):
    script = "id -un; pwd; ls -A ..; cat > new; wget -q http://a.test/; exit 3"
    done = user.ctl(*RUN, "--", "sh", "-c", script, input=b"typed\n", cwd="src", status=3)
    assert done.text.split() == ["user", "/workspace/src", ".git", ".gitignore", "notes", "src"]
    assert b"snapctl changes my-project\n" in done.stderr
    assert done.stderr.count(b"snapctl policy allow my-project a.test") == 1
    assert "+typed" in user.ctl("changes").text

    # The latest session that was run from here is the default, and neither a fork nor a failure is.
    user.ctl(*RUN, "--", "touch", "second")
    user.ctl("fork", "my-project", "--name", "copy")
    user.ctl(*RUN, "--", "no-such-program", status=127)
    assert sorted(user.daemon.sessions()) == ["copy", "my-project", "my-project-2"]
    user.ctl("apply", cwd="src")
    assert user.git("status", "--short") == "?? second\n"


def test_directories_in_a_repository_of_dotfiles_each_have_their_own_latest_session(user):
    user.git("init", "-q", str(user.home))
    for name in ("one", "two"):
        (directory := user.home / name).mkdir()
        (directory / "old").touch()
        user.ctl(*RUN, "--", "touch", f"made-in-{name}", cwd=directory)
    for name in ("one", "two"):
        assert user.ctl("apply", cwd=user.home / name).text == f"A\tmade-in-{name}"


def test_work_that_was_applied_and_undone_outlasts_an_edit_and_a_sync(user):
    user.ctl(*RUN, "--", "sh", "-c", "echo agent >> notes")
    user.ctl("apply")
    user.git("checkout", "-q", "notes")
    notes = user.repository / "notes"
    notes.write_text(notes.read_text().replace("line 1", "mine"))
    user.ctl("sync")
    assert user.daemon.sh("my-project", "sed -n '1p;$p' /workspace/notes").text == "mine\nagent"
    assert "+agent" in user.ctl("changes").text


def test_a_start_that_fails_says_why_and_leaves_no_session(user, tmp_path):
    def error(*args, **env):
        return user.ctl(*args, status=125, **env).stderr.decode()

    assert "snapvmd --home" in error(*RUN, "--", "true", SNAPVM_HOME=str(tmp_path / "none"))
    assert "'none'" in error("run", "--image", "none", "--", "true")
    assert "put -- before it" in error(*RUN, "make")
    assert "set $ANTHROPIC_API_KEY" in error(*RUN, "--endpoint", HOST, "claude")
    (user.repository / "planted.toml").write_text('command = ["true"]')
    assert "no profile" in error(*RUN, "planted", XDG_CONFIG_HOME=".")
    (user.profiles / "broken.toml").write_text(
        'command = ["true"]\nimage.install = "echo oh; false"'
    )
    assert "status 1: oh" in error(*RUN, "broken")

    (policy := tmp_path / "policy.toml").write_text('commands.ask = ["true"]')
    window = Window(user, *RUN, "--policy", policy, "--", "true")
    window.expect("snapctl approve")
    window.client.send_signal(signal.SIGINT)
    assert window.exit_status() == 128 + signal.SIGINT
    assert user.daemon.sessions() == []


def test_a_full_screen_program_is_not_spoiled_and_outlives_its_terminals(user, start, tmp_path):
    (tmp_path / "page").write_text("approved")
    site = start(Site(tmp_path))
    rules = ["--ask", f"asked.test:{site.port}", "--allow", f"{NEAR}:{site.port}"]
    window = Window(user, *RUN, *rules, "--name", "s", "--", "sh", "-c", FULL_SCREEN)
    window.expect("size 30 100")

    window.type(b"get\r")
    window.wait(lambda: "refused.test" in window.screen.title)
    window.type(b"more\r")
    window.expect("!")
    assert window.text == "size 30 100\n\ngot .\n\né!"

    window.type(b"ask %d\r" % site.port)
    window.wait(lambda: "snapctl approve" in window.screen.title)
    window.choose(b"a", f"asked.test:{site.port}")
    window.expect("got approved.")

    user.daemon.restart()
    window.type(b"\r")
    window.wait(lambda: window.text == "size 30 100\n\ngot .")

    window.type(b"flood\r")
    window.expect("got flood.")
    window.type(MENU + b"d")
    assert window.exit_status() == 0
    after = window.bytes.rpartition(b"\x1b[?2004l\x1b[?1049l")[2]
    assert b"policy allow s refused.test" in after
    assert b"snapctl attach s" in after

    user.daemon.restart()
    window = Window(user, "attach", size=(20, 70))
    window.wait(lambda: window.text == "size 20 70\n\ngot flood.")
    assert b"\x1b[?1049h\x1b[?2004h" in window.bytes
    assert b"old output" not in window.bytes
    user.ctl("snapshot", "s", "--name", "flooded")
    window.type(b"later\r")
    window.expect("got later.")
    user.ctl("rewind", "s", "flooded")
    window.expect("got flood.")
    window.type(b"again\r")
    window.expect("got again.")
    assert window.close() == 128 + signal.SIGHUP

    user.ctl("fork", "s", "--name", "copy")
    window = Window(user, "attach", "copy")
    window.wait(lambda: window.text == "size 30 100\n\ngot again.")
    window.type(b"quit\r")
    assert window.exit_status() == 5


def test_without_a_terminal_it_follows_a_rewind_and_a_hang_up_leaves_it_running(user):
    script = "echo up; until [ -e /tmp/go ]; do sleep 0.1; done; echo on; exec sleep 600"
    options = {"cwd": user.repository, "env": user.env}
    client = user.daemon.popen(*RUN, "--name", "s", "--", "sh", "-c", script, **options)
    assert client.stdout.readline() == b"up\n"
    user.ctl("rewind", "s", user.ctl("snapshot", "s").text)
    wait_until(lambda: b"goes on" in client.stderr.readline())
    user.ctl("exec", "s", "--", "touch", "/tmp/go")
    assert client.stdout.readline() == b"on\n"
    client.send_signal(signal.SIGHUP)
    assert client.wait(60) == 128 + signal.SIGHUP
    assert "running" in user.ctl("ps", "s").text


TIPS = "wget -q http://tips.test/ || true"


def publish(directory, site, program):
    """The npm package agent@1.0.0, and its SHA-256."""
    manifest = {"name": "agent", "version": "1.0.0"}
    with tarfile.open(directory / "agent.tgz", "w:gz") as archive:
        for name, text in (("package.json", json.dumps(manifest)), ("agent", program)):
            member = tarfile.TarInfo(f"package/{name}")
            member.size, member.mode = len(text), 0o755
            archive.addfile(member, io.BytesIO(text.encode()))
    manifest["dist"] = {"tarball": f"http://{NEAR}:{site.port}/agent.tgz"}
    (directory / "agent").write_text(json.dumps({"name": "agent", "versions": {"1.0.0": manifest}}))
    return hashlib.sha256((directory / "agent.tgz").read_bytes()).hexdigest()


def test_a_profile_is_installed_once_and_its_key_is_asked_for_once(user, start, tmp_path):
    session = user.daemon.create()
    user.daemon.sh(session, "sed -i /^user:/d /etc/passwd /etc/group && rm -r /home/user")
    user.ctl("image", "commit", session, "no-user", "--with-memory")
    user.ctl("rm", session)
    site = start(Site(tmp_path))
    sha256 = publish(tmp_path, site, '#!/bin/sh\necho "$(id -un) $1 $2 $MINE $OTHER"\n' + TIPS)
    user.env["npm_config_registry"] = f"http://{NEAR}:{site.port}"
    profile = f"""
        command = ["agent", "{{endpoint}}"]
        endpoint = "{HOST}"
        expected_refusals = ["tips.test"]
        secrets = [{{ name = "OTHER" }}, {{ name = "MINE", prefix = "a-dummy" }}]
        [image]
        from = "no-user"
        install = "tar -xzf agent.tgz && cp package/agent /bin"
        [[image.downloads]]
        file = "agent.tgz"
    """
    path = user.profiles / "mine.toml"
    path.write_text(f'{profile}url = "http://{NEAR}:{site.port}/agent.tgz"\nsha256 = "{"0" * 64}"')
    window = Window(user, "run", *SMALL, "mine")
    window.expect("not shown")
    window.type(KEY.encode() + b"\r")
    assert window.exit_status() == 125
    assert f"has the SHA-256 {sha256}".encode() in window.bytes
    assert KEY.encode() not in window.bytes

    path.write_text(f'{profile}npm = "agent@1.0.0"\nsha256 = "{sha256}"')
    expected = f"user {HOST} --flag snapvm-secret-MINE-placeholder"
    assert user.ctl("run", *SMALL, "mine", "--flag").text == expected
    again = user.ctl("run", *SMALL, "mine", "--flag")
    assert again.text == expected
    assert b"installing" not in again.stderr
    assert b"blocked" not in again.stderr
    assert user.events("my-project-2", "--kind", "network-refused")
    assert all(
        " admins " in line for line in user.ctl("image", "ls").text.split("\n") if "mine-" in line
    )
    assert sorted(user.daemon.sessions()) == ["my-project", "my-project-2"]

    # A stored key goes to no other host, and the key for that one does not replace it.
    elsewhere = ["run", *SMALL, "--endpoint", "https://b.test/v1/", "mine"]
    assert b"needs a key for b.test:443" in user.ctl(*elsewhere, status=125).stderr
    assert "b.test/v1  snapvm-secret-AT_" in user.ctl(*elsewhere, MINE="another-dummy").text
    secrets = user.daemon.ctl_json("secret", "ls")["secrets"]
    assert [each["hosts"] for each in secrets] == [["b.test:443"], [f"{HOST}:443"]]


def test_a_destructive_turn_is_found_and_undone_and_the_rest_applied(
    new_daemon, web_flags, authority, start, tmp_path
):
    user = User(new_daemon(*web_flags, image=QUICK_DEBIAN), tmp_path)
    model = start(ScriptedModel(authority.issue(HOST)))
    (user.profiles / "script.toml").write_text(f"""
        command = ["sh", "-c", '''{AGENT}''', "agent", "https://{{endpoint}}/v1/messages"]
        secrets = [{{ name = "KEY" }}]
        image.from = "{QUICK_DEBIAN}"
        policy.turns = ["POST {{endpoint}}/v1/messages"]
        policy.network.allow = ["POST {{endpoint}}/v1/messages"]
    """)
    user.env["KEY"] = KEY
    run = ["run", *SMALL, *route_to(model, HOST + ":{}"), "script", "Tidy up."]
    undo_damage_and_apply(user, model, run, status=7)
