"""Other clients of E2B's API, unmodified: the OpenAI Agents SDK, and an older `e2b`."""

import pytest

from gateway.envd import logged_steps
from gateway.rig import Gateway, new_key


@pytest.fixture(scope="module")
def gateway(new_module_daemon):
    daemon = new_module_daemon(image="debian")
    key = new_key(daemon, "agent")
    # With memory, so that the agent's sandboxes need no boot of their own.
    session = daemon.create()
    daemon.ctl("image", "commit", session, "base", "--with-memory", "--token", "agent")
    daemon.ctl("rm", session)
    with Gateway(daemon, key) as started:
        yield started


def test_the_openai_agents_sdk_leaves_its_work_in_the_log(gateway, tmp_path):
    id_file = tmp_path / "id"
    gateway.run_tests("agents.test.mjs", {"SANDBOX_ID_FILE": id_file, "OPENAI_API_KEY": "dummy"})
    steps = logged_steps(gateway.daemon, id_file.read_text())
    written = [step["summary"] for step in steps if step["kind"] == "WRITE_FILE"]
    assert written == ["/workspace/src/add.sh", "/workspace/src/add.sh", "/workspace/NOTES"]
    (command,) = (step for step in steps if "echo kept > state" in step.get("summary", ""))
    assert (command["kind"], command["caller"]) == ("EXEC", "agent")


def test_an_sdk_from_before_the_v2_paths(gateway):
    key = "e2b_" + gateway.key.removeprefix("snapvm_")
    gateway.run_tests("older.test.mjs", {"E2B_API_KEY": key})
