"""Writes and reads tests/fixtures/RELEASE. tests/fixtures/README.md says what each file guards."""

from harness import BUILD, ROOT

FIXTURES = ROOT / "tests/fixtures"
RELEASES = sorted(path for path in FIXTURES.iterdir() if path.is_dir())

# What CMakeLists.txt in this directory builds.
PROGRAMS = BUILD / "tests/e2e/compat"
