"""The parts of bench/ that need no guest. `bench/run --smallest` tries the rest."""

import collections
import json
import subprocess
import sys
from xml.etree import ElementTree

from harness import ROOT

sys.path.append(str(ROOT / "bench"))

import project
from prepared import prepared
from project_steps import BUILD, EDIT, GIT, READ, STEPS, TEST, Step
from results import Floor, Row, Target


class HostShell:
    def sh(self, script):
        env = {"PATH": "/usr/bin:/bin"}
        return subprocess.check_output(["sh", "-c", script], text=True, env=env).strip()


def show(directory, *rows):
    """The table's lines by their measure, and the plot."""
    rows = [row.as_json() for row in rows]
    part = {"scale": {}, "reduced": False, "seconds": 1, "error": None, "rows": rows}
    file = directory / "results.json"
    file.write_text(json.dumps({"setting": {"Accelerator": "KVM"}, "parts": {"some": part}}))
    command = [ROOT / "bench/run", "--no-build", "--show", "--json", file]
    lines = subprocess.check_output(command, text=True).splitlines()
    cells = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines if "|" in line]
    return {line[0]: line for line in cells}, ElementTree.parse(file.with_suffix(".svg"))


def test_each_task_of_the_realistic_run_has_the_stated_mix():
    assert len(STEPS) == 100
    for start in range(0, 100, 20):
        kinds = collections.Counter(step.kind for step in STEPS[start : start + 20])
        assert kinds == {READ: 10, TEST: 4, EDIT: 3, BUILD: 1, GIT: 2}


def test_the_runs_edits_fix_the_faults_that_its_new_tests_show(tmp_path, monkeypatch):
    monkeypatch.setattr(project, "DIRECTORY", str(tmp_path / "project"))
    shell, edits = HostShell(), [step for step in STEPS if step.kind == EDIT]
    project.install(shell)
    for program, outcome, status in (("cat", "5 failed, 95 passed", 1), ("sed", "100 passed", 0)):
        for step in edits:
            if step.script.startswith(program):
                project.take(shell, step)
        project.take(shell, Step(TEST, "python3 -B -m pytest -q", outcome, status))


def test_a_row_is_judged_and_shown_with_its_floor(tmp_path):
    table, _ = show(
        tmp_path,
        Row("fast", "ms", [10], "other", [90], Target("gain", 8), Floor("sum", {"a": 2, "b": 1})),
        Row("slow", "ms", [60], "other", [10], Target("within", 5), Floor("words", {"absent": 1})),
        Row("alone", "ms", [10], "other", [], Target("gain", 8)),
        Row("a", "ms", [1.5]),
        Row("b", "ms", [1, 4, 9]),
    )
    assert table["fast"][-4:] == ["9.00×", "≥ 8×", "met", "7.00 ms: sum"]
    assert table["slow"][-4:] == ["6.00×", "≤ 5×", "missed", "words"]
    assert not {"met", "missed"} & set(table["alone"])


def test_a_limit_is_plotted_as_the_gain_that_would_meet_it(tmp_path):
    _, plot = show(
        tmp_path,
        Row("limit", "KiB", [100], "other", [4000], Target("limit", 500)),
        Row("gain", "KiB", [100], "other", [4000], Target("gain", 8)),
    )
    marks = [shape.get("d").split()[0] for shape in plot.iterfind("*[@stroke='black']")]
    assert len(marks) == 2 and marks[0] == marks[1]


def test_a_prepared_directory_is_made_again_only_when_its_inputs_change(tmp_path):
    made = []
    for inputs, keep, count in (("a", True, 1), ("a", False, 1), ("b", True, 1), ("b", False, 2)):
        prepared(tmp_path / "guest", inputs, made.append, keep)
        assert len(made) == count
