"""The TypeScript example, built as its user would build it, on a real guest."""

import os
import shutil
import subprocess

from gateway.rig import Gateway, new_key
from harness import ROOT, SLOWDOWN, TIMEOUT_SECONDS
from npm import node_22, node_modules

PROJECT = ROOT / "clients/typescript"


def test_the_example_finds_a_bad_step_and_undoes_it(daemon, tmp_path):
    project = tmp_path / "clients/typescript"
    shutil.copytree(PROJECT, project, ignore=shutil.ignore_patterns("node_modules", "gen", "dist"))
    (project / "node_modules").symlink_to(node_modules(PROJECT, node_22()))
    (tmp_path / "proto").symlink_to(ROOT / "proto")
    built = subprocess.run(
        ["npm", "run", "--offline", "--no-update-notifier", "build"],
        cwd=project,
        env={"PATH": f"{node_22()}{os.pathsep}{os.environ['PATH']}", "HOME": str(tmp_path)},
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS * SLOWDOWN,
    )
    assert built.returncode == 0, built.stdout + built.stderr

    with Gateway(daemon, new_key(daemon, "agent")) as gateway:
        example = project / "dist/example.js"
        env = {"SNAPVM_URL": gateway.url, "SNAPVM_TOKEN": gateway.key}
        output = gateway.run_node(example, "busybox", 256, env=env)
        failed = subprocess.run(**gateway.node(example, "no-such", env=env), capture_output=True)

    commands, log, diff, rewind = output.split("\n# ")
    assert commands.endswith("$ grep port=80 /app.conf\n(exit status 1)")
    assert [line.split()[1] for line in log.splitlines()[1:]] == ["CREATE", "EXEC", "EXEC", "EXEC"]
    assert "MODIFIED /app.conf\n@@ -1 +1 @@\n-port=80\n+port=eighty" in diff
    assert rewind.endswith("$ grep port=80 /app.conf\nport=80\n")
    assert daemon.sessions() == []
    assert (failed.returncode, failed.stderr.split(":")[0]) == (1, "IMAGE_NOT_FOUND")
