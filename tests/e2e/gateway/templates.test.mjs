// Template builds through E2B's SDK, on BusyBox. The tests run in order, and share one template.
import assert from "node:assert/strict";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { after, test } from "node:test";

import { BuildError, Sandbox, Template, waitForFile, waitForPort } from "e2b";
import { Template as OlderTemplate } from "e2b-before-v2";

// As long as the names that Harbor makes, and longer than an image's may be.
const NAME = `Terminal-Bench__${"a-long-task-".repeat(6)}0123abcd`;
const SIZE = { cpuCount: 1, memoryMB: 256 };
const RANDOM = "cat /proc/sys/kernel/random/uuid";

const context = fs.mkdtempSync(path.join(os.tmpdir(), "context-"));
after(() => fs.rmSync(context, { recursive: true }));
for (const [name, text] of Object.entries({
  "site/index.html": "hello",
  "site/.hidden": "",
  "site/deep/it's here.txt": "deep",
  "more/deep/other.txt": "other",
  "more/index.html": "replaced",
  "tool.sh": "echo tool",
  "a.cfg": "a",
  "b.cfg": "b",
  // The SDK runs commands with /bin/bash -l -c.
  bash: '#!/bin/sh\nexec /bin/sh "$@"\n',
})) {
  fs.mkdirSync(path.dirname(path.join(context, name)), { recursive: true });
  fs.writeFileSync(path.join(context, name), text);
}
fs.symlinkSync(".hidden", path.join(context, "site/link"));

const busybox = (make = Template) => make({ fileContextPath: context }).fromImage("busybox");

function app(word, { skipCache = false } = {}) {
  const first = busybox()
    .runCmd(`echo first $(whoami) $PWD $(${RANDOM}); echo warning >&2`)
    .copy("bash", "/bin/", { mode: 0o755, user: "root" })
    .setEnvs({ A: 'one "two"', PATH: "/opt/bin:$PATH" })
    .setEnvs({ B: "${A}-${MISSING:-default}-$(id)" })
    .setWorkdir("/srv/app")
    .copy("site", "www")
    .copy("more/", "./www/")
    .copy("*.cfg", "etc")
    .copy("tool.sh", "/opt/bin/tool", { mode: 0o750 });
  return (skipCache ? first.skipCache() : first)
    .runCmd(`echo ${word} "$B" $(tool) > made; (sleep 1000 > /dev/null 2>&1 &)`)
    .setUser("worker")
    .runCmd("whoami > /tmp/last")
    .setStartCmd('echo "starting $A"; exec httpd -f -p 8000 -h www', waitForPort(8000));
}

async function build(template, name, options = {}, make = Template) {
  const log = [];
  const onBuildLogs = (entry) => log.push(entry.message);
  const info = await make
    .build(template, name, { ...SIZE, onBuildLogs, ...options })
    .catch((error) => {
      // The SDK's stack leaves out the message.
      error.stack = [error.message, ...log.slice(-10), error.stack].join("\n");
      throw error;
    });
  const stages = log.filter((line) => /^(CACHED )?\[(base|builder \d+\/\d+)\] [A-Z]/.test(line));
  const ran = stages
    .filter((line) => !line.startsWith("CACHED"))
    .map((line) => line.match(/\] (\w+)/)[1]);
  return { ...info, log, ran };
}

async function inSandbox(template, script) {
  const sandbox = await Sandbox.create(template);
  try {
    return (await sandbox.commands.run(script)).stdout.trim().split("\n");
  } finally {
    await sandbox.kill();
  }
}

async function failureOf(template) {
  const info = await Template.buildInBackground(template, "broken", SIZE);
  for (;;) {
    const status = await Template.getBuildStatus(info);
    if (status.status === "error") return status.reason;
    assert.equal(status.status, "building");
    await new Promise((resolve) => setTimeout(resolve, 100));
  }
}

let first;

test("a build runs each kind of step, and a sandbox begins with its server up", async () => {
  assert.equal(await Template.exists(NAME), false);
  first = await build(app("one"), NAME);
  assert.equal(first.ran.length, 13);
  assert.deepEqual(first.tags, ["default"]);
  const log = first.log.join("\n");
  assert.match(log, /^\[builder 1\/12\] \[stdout\]: first user \/home\/user [-0-9a-f]{36}$/m);
  assert.match(log, /^\[builder 1\/12\] \[stderr\]: warning$/m);
  assert.match(log, /^\[start\] \[stdout\]: starting one "two"$/m);
  assert.equal(await Template.exists(NAME), true);
  assert.equal(await Template.aliasExists(NAME.slice(0, -1)), false);

  const script = `echo $(whoami) $PWD "[$A]"; cat made /tmp/last; wget -qO- 127.0.0.1:8000; echo
    echo $(find www etc | sort); readlink www/link
    stat -c '%U %a' /opt/bin/tool /bin/bash . www/deep; ls -d /.e2b* 2> /dev/null; pidof sleep; true`;
  assert.deepEqual(await inSandbox(NAME, script), [
    "worker /srv/app []",
    'one one "two"-default-$(id) tool',
    "worker",
    "replaced",
    "etc etc/a.cfg etc/b.cfg www www/.hidden www/deep www/deep/it's here.txt " +
      "www/deep/other.txt www/index.html www/link",
    ".hidden",
    "user 750",
    "root 755",
    "user 755",
    "user 755",
  ]);
});

test("unchanged steps and uploads are reused, up to one that changed or is forced", async () => {
  const same = await build(app("one"), `${NAME}:same`);
  assert.deepEqual(same.ran, []);
  assert.ok(same.log.includes("Skipping upload of 'site', already cached"));
  assert.deepEqual((await build(app("one", { skipCache: true }), `${NAME}:same`)).ran, [
    "RUN",
    "USER",
    "RUN",
  ]);
  assert.deepEqual((await build(app("two"), NAME, { tags: ["v2"] })).ran, ["RUN", "USER", "RUN"]);
  assert.match((await inSandbox(`${NAME}:v2`, "cat made"))[0], /^two /);

  const copy = () => busybox().copy("a.cfg", ".");
  assert.deepEqual((await build(copy(), "small")).ran, ["COPY"]);
  fs.writeFileSync(path.join(context, "a.cfg"), "changed");
  assert.deepEqual((await build(copy(), "small")).ran, ["COPY"]);
  assert.deepEqual((await build(copy(), "small", { skipCache: true })).ran, ["FROM", "COPY"]);
});

test("tags are assigned, listed and removed", async () => {
  const tagsOf = async (name) => (await Template.getTags(name)).map(({ tag }) => tag).sort();
  const assigned = await Template.assignTags(NAME, ["stable", "Old"]);
  assert.deepEqual(assigned, { buildId: first.buildId, tags: ["stable", "old"] });
  assert.deepEqual(await tagsOf(first.templateId), ["default", "old", "same", "stable", "v2"]);
  await Template.assignTags(`${NAME}:v2`, "stable");
  await Template.removeTags(NAME, ["v2", "old"]);
  assert.deepEqual(await tagsOf(NAME), ["default", "same", "stable"]);
  assert.equal(await Template.exists(`${NAME}:v2`), false);
  const [user, made] = await inSandbox(`agent/${NAME}:stable`, "whoami; cat made");
  assert.deepEqual([user, made.split(" ")[0]], ["worker", "two"]);
  assert.equal(await Template.exists(`${NAME}:${first.buildId}`), true);

  await Template.assignTags("small", "v1.0");
  assert.deepEqual(await tagsOf("small"), ["default", "v1.0"]);
  await assert.rejects(Template.assignTags("small", ":bad"), /invalid tag/);
  await assert.rejects(Template.assignTags("missing", "v1"), /not found/);
});

test("a template built on another has its user, directory, variables and start command", async () => {
  const child = Template()
    .fromTemplate(NAME)
    .runCmd("echo $(whoami) $PWD $A $(pidof httpd) > /tmp/child");
  await build(child, "child", { minFreeDiskMb: 17 << 10 });
  const script =
    "cat /tmp/child; wget -qO- 127.0.0.1:8000; echo; df -Pm / | awk 'END { print $4 }'";
  const [seen, page, free] = await inSandbox("child", script);
  assert.deepEqual([seen, page], ['worker /srv/app one "two"', "replaced"]);
  assert.ok(Number(free) >= 17 << 10, free);
});

test("the builder's shorthands work, on the default base", async () => {
  const template = Template({ fileContextPath: context })
    .fromBaseImage()
    .copyItems([{ src: ["b.cfg", "tool.sh"], dest: "in/" }])
    .makeDir("made/deep")
    .rename("in/b.cfg", "made/deep/moved")
    .makeSymlink("made/deep/moved", "link")
    .remove("in", { recursive: true })
    .runCmd("echo found $(ls) $(cat link)");
  const { log } = await build(template, "short");
  assert.ok(
    log.some((line) => line.endsWith("[stdout]: found link made b")),
    log.join("\n"),
  );
});

test("a Dockerfile is built, also by an older SDK", async () => {
  const dockerfile = `FROM docker.io/library/busybox:latest
    ARG WHERE=/data
    WORKDIR $WHERE
    COPY --chown=user b.cfg .
    RUN echo built $(whoami) $PWD $(stat -c %U b.cfg)`;
  for (const make of [Template, OlderTemplate]) {
    const template = make({ fileContextPath: context }).fromDockerfile(dockerfile);
    const apiKey = process.env.E2B_API_KEY.replace("snapvm_", "e2b_");
    template.setReadyCmd(waitForFile("b.cfg").getCmd());
    const { log } = await build(template, "docker", { apiKey, skipCache: true }, make);
    assert.ok(
      log.some((line) => line.endsWith("[stdout]: built root /data user")),
      log.join("\n"),
    );
  }
});

test("a failure names its step and its cause, and leaves no template", async () => {
  const failing = busybox().setEnvs({ A: "" }).runCmd('printf "no \\033[2Jluck"; exit 3');
  const reason = await failureOf(failing);
  assert.equal(reason.step, "2");
  assert.match(reason.message, /^failed to run command 'printf .*': exit status 3$/);
  assert.ok(reason.logEntries.some(({ message }) => message.endsWith("no \\x1b[2Jluck")));
  assert.equal(reason.logEntries.at(-1).level, "error");

  await assert.rejects(
    build(busybox().runCmd("id", { user: "nobody-else" }), "broken"),
    (error) => {
      assert.ok(error instanceof BuildError);
      assert.match(error.message, /invalid username: 'nobody-else'/);
      return true;
    },
  );
  for (const [template, step, cause] of [
    [busybox().setStartCmd("exit 4", "false"), "finalize", /start command: exit status 4/],
    [Template().fromTemplate("missing"), "base", /template 'missing' not found/],
    [Template().fromImage("example.test/busybox"), "base", /no network.*snapctl image pull/],
  ]) {
    const failure = await failureOf(template);
    assert.equal(failure.step, step);
    assert.match(failure.message, cause);
  }
  const login = Template().fromImage("private", { username: "a", password: "b" });
  await assert.rejects(build(login, "broken"), /does not implement registry logins/);
  assert.equal(await Template.exists("broken"), false);
});
