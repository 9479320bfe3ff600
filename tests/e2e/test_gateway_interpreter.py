"""E2B's code interpreter, on the preset "jupyter".

The image is built here and not kept as a template, which a change to snapctl would not renew.
"""

import pytest

from gateway.envd import logged_steps
from gateway.rig import Gateway, new_key
from harness import IMAGE_BUILD_TIMEOUT_SECONDS


@pytest.fixture(scope="module")
def gateway(new_module_daemon):
    daemon = new_module_daemon(image=None)
    build = "image", "build", "code-interpreter-v1", "--preset", "jupyter"
    daemon.ctl(*build, timeout=IMAGE_BUILD_TIMEOUT_SECONDS)
    with Gateway(daemon, new_key(daemon, "agent")) as started:
        yield started


@pytest.fixture(scope="module")
def sandbox(gateway, tmp_path_factory):
    """The id of a sandbox in which the SDK's tests have passed."""
    id_file = tmp_path_factory.mktemp("interpreter") / "id"
    gateway.run_tests("interpreter.test.mjs", {"SANDBOX_ID_FILE": id_file})
    return id_file.read_text()


def test_a_cell_is_a_step_with_its_code_and_its_output(gateway, sandbox):
    steps = logged_steps(gateway.daemon, sandbox)
    (step,) = (step for step in steps if "answer = 6 * 7" in step.get("summary", ""))
    assert (step["kind"], step["caller"]) == ("EXEC", "agent")
    output = gateway.daemon.ctl("attach", sandbox, step["commandId"]).stdout
    assert output.endswith(b"\non record\n")


def test_the_policy_judges_the_code(gateway, sandbox):
    gateway.daemon.ctl("policy", "deny", sandbox, "--command", "*shutil.rmtree*")
    code = {"code": "import shutil\nshutil.rmtree('/nothing')"}
    assert gateway.request("POST", "/execute", code, {"E2b-Sandbox-Id": sandbox}).status == 403


def test_without_the_program_the_error_names_the_preset(gateway, sandbox):
    gateway.daemon.sh(sandbox, "rm /usr/local/bin/snapvm-interpreter")
    for path, code in (("/contexts", ""), ("/execute", "1"), ("/execute", "1" * (2 << 20))):
        reply = gateway.request("POST", path, {"code": code}, {"E2b-Sandbox-Id": sandbox})
        assert reply.status == 400 and "--preset jupyter" in reply.json()["message"]
