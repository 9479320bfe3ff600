"""What is in the Debian packages. scripts/test-clean installs them."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, ROOT


def output(*argv, **options):
    return subprocess.check_output(argv, text=True, timeout=300, **options)


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    """A directory with each package unpacked under its name."""
    directory = tmp_path_factory.mktemp("packages")
    quick = os.environ | {"DPKG_DEB_COMPRESSOR_TYPE": "none"}
    for path in output(ROOT / "scripts/make-deb", "--no-build", directory, env=quick).splitlines():
        listing = output("dpkg-deb", "--contents", path).splitlines()
        modes = {" ".join(line.split()[:2]) for line in listing}
        assert modes <= {
            f"{mode} root/root" for mode in ("drwxr-xr-x", "-rwxr-xr-x", "-rw-r--r--", "lrwxrwxrwx")
        }
        output("dpkg-deb", "--raw-extract", path, directory / Path(path).name.split("_")[0])
    yield directory
    shutil.rmtree(directory)


def files(package):
    found = {str(path.relative_to(package)) for path in package.glob("**/*") if not path.is_dir()}
    return {name for name in found if not name.startswith("DEBIAN/")}


def test_the_package_has_the_programs_and_leaves_the_name_snapctl_to_snapd(packages):
    package = packages / "snapvm"
    assert sorted(os.listdir(package / "usr/bin")) == ["snapvmctl", "snapvmd"]
    helpers = sorted(os.listdir(package / "usr/libexec/snapvm"))
    assert helpers == sorted(os.listdir(BUILD / "libexec/snapvm"))
    assert output(package / "usr/bin/snapvmctl", "--version").startswith("snapctl ")
    assert files(package) > {
        "usr/lib/systemd/system/snapvm-gateway.service",
        "usr/lib/systemd/system/snapvmd.service",
        "usr/share/bash-completion/completions/snapctl",
        "usr/share/fish/vendor_completions.d/snapctl.fish",
        "usr/share/man/man1/snapctl.1.gz",
        "usr/share/man/man8/snapvmd.8.gz",
        "usr/share/zsh/vendor-completions/_snapvm",
    }
    assert not files(package) & files(packages / "libsnapvm-dev")
    assert "usr/lib/cmake/snapvm/snapvm-config.cmake" in files(packages / "libsnapvm-dev")


def test_its_settings_are_a_conffile_and_it_owns_no_store(packages):
    package = packages / "snapvm"
    outside_usr = [f"/{name}" for name in files(package) if not name.startswith("usr/")]
    assert outside_usr == (package / "DEBIAN/conffiles").read_text().split()
    unit = (package / "usr/lib/systemd/system/snapvmd.service").read_text()
    assert f'ExecStart="/usr/bin/snapvmd" --config "{outside_usr[0]}"' in unit
    gateway = (package / "usr/lib/systemd/system/snapvm-gateway.service").read_text()
    assert 'ExecStart="/usr/bin/snapvmctl" serve' in gateway
    assert "EnvironmentFile=-/etc/snapvm/gateway.env" in gateway
    assert not (package / "var").exists()


def test_it_depends_on_what_it_loads_and_runs(packages):
    control = (packages / "snapvm/DEBIAN/control").read_text()
    depends = {each.split()[0] for each in re.search("^Depends: (.*)", control, re.M)[1].split(",")}
    assert depends > {"busybox-static", "libseccomp2", "mmdebstrap", "mount", "qemu-system-x86"}
    assert any(name.startswith("libgit2") for name in depends), "only a helper loads this one"
    assert not [name for name in depends if name.endswith("-dev")]


def test_its_copyright_file_covers_every_archive_that_is_linked_in(packages):
    commands = output("ninja", "-C", BUILD, "-t", "commands", "installable")
    words = {word for word in commands.split() if word.endswith(".a")}
    names = {re.split("[/:]", word)[-1] for word in words if word.startswith(("/usr/", "-l:"))}
    assert {"libgrpc.a", "libxxhash.a"} < names
    # The compiler adds these to a static program.
    names |= {"libc.a", "libgcc.a", "libstdc++.a"}
    paths = [os.path.realpath(output("c++", f"-print-file-name={name}").strip()) for name in names]
    owners = {line.split(": ")[0] for line in output("dpkg-query", "--search", *paths).splitlines()}
    sources = output("dpkg-query", "--show", "--showformat=${source:Package}\n", *owners).split()
    text = (packages / "snapvm/usr/share/doc/snapvm/copyright").read_text()
    assert {*sources} <= {*re.findall(r"^==== (\S+) \(= \S+\) ====\n\n\S", text, re.M)}
