"""Dockerfiles, built in a guest, from a registry on loopback."""

import pytest

from callers import agent_of
from gateway.rig import Gateway, new_key
from gateway.templates import finish, messages, start_build
from harness import IMAGE_BUILD_TIMEOUT_SECONDS
from images import add_busybox, new_image, new_layer, registry, run, write
from outside import NEAR
from snapctl import error_line
from snapvm import Client, SnapvmError

pytest_plugins = ["web_fixtures", "python_fixtures"]

SIZE = ["--memory", "512M"]
TWO_STAGES = """\ufeffARG BASE
FROM $BASE AS first
ARG WORD
COPY . /context
RUN echo $WORD $(cat /proc/sys/kernel/random/uuid) > /made
RUN find /context ! -name deep ! -name down | sort > /sent
FROM $BASE
COPY --from=first /made /sent /
ENV GREETING=hello
WORKDIR /app
CMD ["/bin/sh", "-c", "echo {last} > /started"]
""".replace("\n", "\r\n")
CONTEXT = {
    ".dockerignore": "\ufeff .env \r\n# A note\r\n**/*.log\r\nDocker*\r\n/v*/\r\n!*/kept\r\n",
    ".env": "KEY=secret",
    "main.c": "",
    "deep/down/build.log": "",
    "vendor/kept": "",
    "vendor/other": "",
    "venv/lib/a": "",
}
SENT = [f"/context{path}" for path in ("", "/.dockerignore", "/main.c", "/vendor", "/vendor/kept")]


@pytest.fixture(scope="module")
def daemon(new_module_daemon, resolver):
    return new_module_daemon("--resolver", f"{NEAR}:{resolver.port}")


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    """Of a registry that has the image base."""
    scratch = tmp_path_factory.mktemp("registry")
    image = new_image(scratch / "layout", "base")
    with new_layer(image, scratch) as root:
        add_busybox(root)
    with registry(scratch) as address:
        run("skopeo", "copy", "--dest-tls-verify=false", f"oci:{image}", f"docker://{address}/base")
        yield address.split(":")[1]


@pytest.fixture
def build(daemon, port, tmp_path):
    def build(name, *flags, allow=True, status=0):
        rules = ["--allow", f"registry.test:{port}", "--allow", f"{NEAR}:{port}"] * allow
        base = ["--build-arg", f"BASE=registry.test:{port}/base", "--insecure"]
        return daemon.ctl(
            *("image", "build", name, "-f", "Dockerfile", ".", *SIZE, *rules, *base, *flags),
            cwd=tmp_path,
            status=status,
            timeout=IMAGE_BUILD_TIMEOUT_SECONDS,
        )

    return build


def names(caller):
    return {image["name"] for image in caller.ctl_json("image", "ls")["images"]}


def test_two_stages_are_built_in_a_guest_and_a_rebuild_reuses_them(daemon, build, tmp_path):
    write(tmp_path, CONTEXT | {"Dockerfile": TWO_STAGES.format(last="one")})
    built = build("app", "--build-arg", "WORD=given", "--entrypoint")
    assert built.text == "app" and b"[2/2] STEP 2/5: COPY --from=first" in built.stderr
    assert daemon.sessions() == []
    session = daemon.create(image="app")
    assert (
        daemon.sh(
            session, "echo $GREETING $PWD; cat /started; ls /context 2>/dev/null; : < /dev/fuse"
        ).text
        == "hello /app\none"
    )
    assert daemon.sh(session, "cat /sent").text.split() == SENT
    made = daemon.sh(session, "cat /made").text
    assert made.startswith("given ")
    # What is ignored never left this host, and the RUN is on the builder's record.
    (builder,) = daemon.ctl("ls", "--removed", "--selector", "build=app", "-q").text.split()
    assert ".env" not in daemon.ctl("files", builder, f"/build/{builder}/context").text
    assert "registry.test" in daemon.ctl("log", builder).text

    write(tmp_path, {"Dockerfile": TWO_STAGES.format(last="two")})
    assert "replace" in error_line(build("app", status=1))
    build("app", "--build-arg", "WORD=given", "--entrypoint", "--replace")
    second = daemon.create(image="app")
    assert daemon.sh(second, "cat /made /started").text == f"{made}\ntwo"
    daemon.ctl("rm", session, second)


def test_a_failed_build_shows_the_line_and_its_output_and_leaves_no_image(daemon, build, tmp_path):
    write(
        tmp_path, {"Dockerfile": "ARG BASE\nFROM $BASE\nRUN printf 'no \\033[2Jluck\\n'; exit 3\n"}
    )
    lines = build("broken", status=1).stderr.decode().splitlines()
    assert "no \\x1b[2Jluck" in lines
    assert "RUN printf" in lines[-1] and "exit status 3" in lines[-1]
    refused = build("broken", "--no-cache", allow=False, status=1).stderr.decode()
    assert "the policy refused registry.test" in refused
    assert "broken" not in names(daemon) and daemon.sessions() == []


def test_an_agent_builds_a_private_image_from_python(daemon, tmp_path, no_variables):
    if "snapvm-builder" not in names(daemon):
        daemon.ctl(
            "image",
            "build",
            "snapvm-builder",
            "--preset",
            "builder",
            timeout=IMAGE_BUILD_TIMEOUT_SECONDS,
        )
    agent = agent_of(daemon, "ci")
    write(tmp_path, CONTEXT | {"Dockerfile": "FROM scratch\nCOPY . /context\n"})
    output = []
    with Client(home=daemon.home, token=agent.secret) as client:
        image = client.images.build("own", tmp_path, memory="512M", on_output=output.append)
        with pytest.raises(SnapvmError, match="wider|ceiling"):
            client.images.build("far", tmp_path, memory="512M", allow=["a.test"])
    assert image.name == "ci/own" and "STEP 2/2: COPY" in "".join(output)
    assert "ci/own" not in names(agent_of(daemon, "other"))
    session = daemon.create(image="ci/own")
    daemon.ctl("file", "stat", session, *SENT)
    for path in (".env", "vendor/other", "deep/down/build.log", "venv"):
        daemon.ctl("file", "stat", session, f"/context/{path}", status=1)


@pytest.mark.parametrize("name", ["Dockerfile", ".dockerignore"])
@pytest.mark.parametrize("text, cause", [(b"# a\r.env\r", "CR alone"), (b"#\0\n\0", "UTF-16")])
def test_a_file_that_would_be_misread_is_refused(
    daemon, build, tmp_path, no_variables, name, text, cause
):
    write(tmp_path, {"Dockerfile": "FROM scratch\nCOPY . /\n"})
    (tmp_path / name).write_bytes(text)
    said = error_line(build("misread", status=1))
    assert name in said and cause in said
    with Client(home=daemon.home) as client, pytest.raises(SnapvmError, match=cause):
        client.images.build("misread", tmp_path)


def test_importing_a_projects_directory_points_to_build(daemon, tmp_path):
    write(tmp_path, {"Dockerfile": "FROM scratch\n", "bin/deploy": ""})
    assert "image build NAME -f" in error_line(
        daemon.ctl("image", "import", "app2", tmp_path, status=2)
    )


def test_the_gateway_pulls_a_templates_base_once_with_the_tokens_network(daemon, port):
    if "snapvm-builder" not in names(daemon):
        preset = ["image", "build", "snapvm-builder", "--preset", "builder"]
        daemon.ctl(*preset, timeout=IMAGE_BUILD_TIMEOUT_SECONDS)
    # The registry has no certificate, which only the builder's own settings can allow.
    session = daemon.create("--disk", "32G", image="snapvm-builder", memory="2G")
    settings = f'[[registry]]\nlocation = "registry.test:{port}"\ninsecure = true\n'
    daemon.sh(session, f"echo '{settings}' > /etc/containers/registries.conf.d/test.conf")
    rules = ["--allow", f"registry.test:{port}", "--allow", f"{NEAR}:{port}"]
    with Gateway(daemon, new_key(daemon, "puller", *rules)) as gateway:
        commit = ["image", "commit", session, "snapvm-builder", "--replace", "--with-memory"]
        daemon.ctl(*commit, "--token", "puller")
        daemon.ctl("rm", session)
        plan = {
            "fromImage": f"registry.test:{port}/base",
            "steps": [{"type": "RUN", "args": ["echo $(whoami) $PWD"]}],
        }
        first = start_build(gateway, "pulled", **plan)
        assert finish(gateway, first)["status"] == "ready", messages(gateway, first)
        log = "\n".join(messages(gateway, first))
        assert "Pulling" in log and "[stdout]: user /home/user" in log
        second = start_build(gateway, "pulled", **plan)
        assert finish(gateway, second)["status"] == "ready"
        assert "Pulling" not in "\n".join(messages(gateway, second))
        listed = {each["templateID"] for each in gateway.request("GET", "/templates").json()}
        assert "pulled" in listed and not any(name.startswith("e2b-") for name in listed)
