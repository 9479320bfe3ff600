"""The Debian preset has what an agent expects, and lets ssh in."""

import json
import subprocess

import pytest

from api import Api
from harness import TIMEOUT_SECONDS, wait_until
from snapctl import running
from terminals import Terminal


@pytest.fixture(scope="module")
def daemon(new_module_daemon):
    return new_module_daemon(image="debian")


def test_an_agents_tools_work(daemon, session):
    script = """set -e; cd
    TZ=Asia/Tokyo date +%z
    python -c 'import zoneinfo; print(zoneinfo.ZoneInfo("UTC"))'
    locale charmap; sudo -n id -u; sudo -i locale charmap
    echo a > f; printf '%s\\n' '--- f' '+++ f' '@@ -1 +1 @@' -a +b | patch -s; rg -c b f
    xz f; unxz f.xz; zip -q z f; unzip -p z f; tar -I zstd -cf t f; tar -cjf t f
    echo 'int main() { return !new int; }' | g++ -xc++ - && ./a.out
    sudo mount -t tmpfs none /mnt; sudo modprobe tun
    command -v pip"""
    result = daemon.sh(session, script, "--user", "user")
    assert result.text.split() == ["+0900", "UTC", "UTF-8", "0", "UTF-8", "1", "b", "/usr/bin/pip"]
    assert result.stderr == b""
    assert daemon.sh(session, "ls /etc/ssh | grep -c host_", status=1).text == "0"


def test_a_python_prompt_works_in_a_persistent_shell(daemon, session):
    daemon.ctl("exec", session, "--shell", "main", "--", "set -euo pipefail; cd /etc; export A=1")
    with Api(daemon) as api:
        terminal = Terminal(api, session, "python3 -q", shell="main")
        terminal.expect(b">>> ")
        terminal.type(b"import os, time\n")
        # Python misses a signal that comes just before a sleep, until that ends.
        terminal.type(b"while True: print(os.getcwd() + os.environ['A']); time.sleep(.2)\n\n")
        terminal.expect(b"/etc1")
        terminal.type(b"\x03")
        terminal.expect(b"KeyboardInterrupt")
        terminal.expect(b">>> ")
        terminal.type(b"exit(3)\n")
        assert terminal.finish()[1] == 3
    assert daemon.ctl("exec", session, "--shell", "main", "--", "echo $PWD $A").text == "/etc 1"


def test_ssh_logs_in_with_the_sessions_variables_and_on_record(daemon, session, tmp_path):
    value = 'it\'s "a" \\ $b\nc%'
    daemon.ctl("set", session, "--env", f"A={value}")
    config = tmp_path / "config"
    keys = {"XDG_CONFIG_HOME": str(tmp_path / "it's 100%")}
    config.write_bytes(daemon.ctl("ssh-config", session, env=keys).stdout)

    def run(program, *arguments, status=0):
        done = subprocess.run(
            [program, "-F", config, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=TIMEOUT_SECONDS,
            env={"PATH": "/usr/bin:/bin"},
        )
        assert done.returncode == status, done.stderr
        return done

    login = run(
        "ssh", f"user@{session}", 'id -un; echo $HOME $LANG; printf %s "$A"; exit 7', status=7
    )
    assert (login.stdout.decode(), login.stderr) == (f"user\n/home/user C.UTF-8\n{value}", b"")
    run("scp", config, f"{session}:/copied")
    wait_until(lambda: not running(daemon, session), "the logins to end")
    assert (
        daemon.sh(session, "cat /copied; ls -d /run/ssh-login* 2>/dev/null; :").stdout
        == config.read_bytes()
    )
    events = map(json.loads, daemon.ctl("--json", "log", session).stdout.splitlines())
    steps = [event["step"] for event in events if event["kind"] == "STEP_ENDED"]
    assert [step["labels"]["ssh"] for step in steps if step["labels"]] == ["user", "root"]

    daemon.sh(session, "rm /etc/pam.d/sshd; usermod --lock user")
    assert b"locked account" in run("ssh", f"user@{session}", "true", status=255).stderr
    daemon.sh(session, "rm /usr/sbin/sshd")
    assert b"install openssh-server" in run("ssh", session, "true", status=255).stderr
