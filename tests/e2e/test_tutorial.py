"""Runs docs/tutorial.md on the Debian image, and checks that it prints what the page says."""

import re
import subprocess

from harness import ROOT, SNAPCTL, die_with_parent

END = "end of the command's output"


def pattern_for(expected):
    """`...` matches anything, and any run of spaces any other."""
    parts = [re.escape(" ".join(part.split())) for part in expected.split("...")]
    return re.compile(".*".join(parts))


def test_the_tutorial_does_what_it_says(new_daemon):
    daemon = new_daemon(image="debian")
    blocks = re.findall(r"```(sh|console)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.S)
    # The fixture has done the first: it builds the image.
    assert "image build debian --preset debian" in blocks.pop(0)[1]

    commands = 0
    with subprocess.Popen(
        ["bash"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        cwd=ROOT,
        env=daemon.env | {"PATH": f"{SNAPCTL.parent}:{daemon.env['PATH']}"},
        text=True,
        bufsize=1,
        preexec_fn=die_with_parent,
    ) as shell:
        for kind, text in blocks:
            if kind == "sh":
                assert text.startswith("kill %snapvmd")
                daemon.restart()
                continue
            for command, expected in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", text, re.M):
                shell.stdin.write(f'{{ {command}\n}} </dev/null; echo "{END}"\n')
                printed = ""
                while (line := shell.stdout.readline()) != f"{END}\n":
                    assert line, f"the shell ended at: {command}"
                    printed += line
                assert pattern_for(expected).fullmatch(" ".join(printed.split())), (
                    f"$ {command}\n{printed}"
                )
                commands += 1
    assert commands > 20
    assert daemon.sessions() == ["try-2"]
