"""The manual agrees with the programs, and its links lead somewhere.

test_tutorial.py, test_incident.py and test_python_package.py run its longer examples.
"""

import os
import re
import shutil
import subprocess

from harness import BUILD, ROOT, SNAPCTL

GENERATOR = "scripts/generate-cli-reference"


def pages():
    """Every Markdown file of the project's own, without those in builds or installed packages."""
    for directory, children, files in os.walk(ROOT):
        children[:] = [name for name in children if not re.match(r"\.|build|node_modules", name)]
        yield from (ROOT / directory / name for name in files if name.endswith(".md"))


def without_code_blocks(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", without_code_blocks(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def relative_links(page):
    return re.findall(r"\]\((?!https?:)([^)\s]+)\)", without_code_blocks(page))


def broken_links(page):
    for link in relative_links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield link


def test_every_relative_link_and_anchor_resolves():
    broken = {str(page.relative_to(ROOT)): list(broken_links(page)) for page in pages()}
    assert {"README.md", "docs/sessions.md", "tests/README.md"} <= broken.keys()
    assert {page: links for page, links in broken.items() if links} == {}


def test_the_link_check_finds_a_missing_file_and_a_missing_anchor(tmp_path):
    page = tmp_path / "page.md"
    links = "[a](#the-c-sdk) [b](page.md#the-c-sdk) [c](gone.md) [d](#comment) [e](https://x.test)"
    page.write_text(f"# The C++ SDK\n\n{links}\n\n```sh\n# comment\n```\n")
    assert list(broken_links(page)) == ["gone.md", "#comment"]


def test_the_readme_lists_every_page():
    manual = {f"docs/{page.name}" for page in ROOT.glob("docs/*.md")}
    assert manual and manual <= set(relative_links(ROOT / "README.md"))


def generate(checkout, *flags):
    env = os.environ | {"SNAPVM_BUILD_DIR": str(BUILD)}
    return subprocess.run([checkout / GENERATOR, *flags], env=env, capture_output=True, text=True)


def test_the_command_line_reference_is_up_to_date():
    checked = generate(ROOT, "--check")
    assert checked.returncode == 0, checked.stdout + checked.stderr


def test_a_stale_reference_fails_the_check_until_it_is_generated(tmp_path):
    for name in (GENERATOR, "docs/cli.md"):
        (tmp_path / name).parent.mkdir()
        shutil.copy(ROOT / name, tmp_path / name)
    page = tmp_path / "docs/cli.md"
    page.write_text(page.read_text().replace("--max-running", "--most-running"))
    assert generate(tmp_path, "--check").returncode == 1
    assert "--most-running" in page.read_text()
    assert generate(tmp_path).returncode == 0
    assert generate(tmp_path, "--check").returncode == 0


def test_every_command_has_help_and_is_in_the_manual():
    def snapctl(*words):
        return subprocess.check_output([SNAPCTL, *words], text=True)

    manual = (ROOT / "docs/cli.md").read_text()
    listed = snapctl("--help").split("Commands:")[1].split("Options:")[0]
    names = re.findall(r"^  (\w[\w-]*)", listed, re.MULTILINE)
    assert "exec" in names
    for name in names:
        assert snapctl(name, "--help").startswith(f"Usage: snapctl {name} ")
        assert f"\n### snapctl {name}\n" in manual
    assert re.fullmatch(r"snapctl \d+\.\d+\.\d+\n", snapctl("--version"))


def test_the_sdks_example_runs_and_is_what_the_manual_shows(daemon, session):
    def run(*words):
        program = BUILD / "examples/try_in_forks"
        return subprocess.run([program, *words], env=daemon.env, capture_output=True, timeout=120)

    before = daemon.sessions()
    assert run(session, "touch /f; ls /f", "ls /f").stdout == b"/f\nexit 0\nexit 1\n"
    assert daemon.sessions() == before
    assert re.match(rb"\w+_NOT_FOUND: ", run("no-such", "true").stderr)
    shown = (ROOT / "docs/api.md").read_text().split("```cpp\n")[1].split("```")[0]
    assert shown in (ROOT / "clients/cpp/examples/try_in_forks.cc").read_text()
