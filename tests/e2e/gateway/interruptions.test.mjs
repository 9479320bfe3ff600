// What the SDK reports when the policy refuses a call, or the sandbox goes away under one.
import assert from "node:assert/strict";
import { test } from "node:test";

import { SandboxError, SandboxNotRunningError } from "e2b";

import { rejects, sandbox } from "./shared_sandbox.mjs";

const { commands, files } = sandbox;

test("the policy refuses a command and a write, and names its rule", async () => {
  await rejects(commands.run("touch /tmp/forbidden"), SandboxError, /policy.*touch \*forbidden/);
  assert.equal(await files.exists("/tmp/forbidden"), false);
  await rejects(files.write("locked/new", "x"), SandboxError, /policy.*\/home\/user\/locked/);
  await rejects(files.makeDir("~/locked"), SandboxError, /policy/);
  await rejects(files.rename(".bashrc", "/tmp/../home/user/locked"), SandboxError, /policy/);
  await rejects(files.remove("/home/user"), SandboxError, /policy/);
  assert.equal(await files.exists("locked"), false);
  await files.write("unlocked", "x");
});

test("a pause ends a wait, and the command goes on after it", async () => {
  const handle = await commands.run("cat", { background: true, stdin: true });
  await handle.sendStdin("before ");
  await sandbox.pause();
  await rejects(handle.wait(), SandboxNotRunningError, /paused/);
  assert.equal(await sandbox.isRunning(), false);
  await rejects(commands.list(), SandboxNotRunningError, /paused/);
  await rejects(files.read("unlocked"), SandboxNotRunningError, /paused/);

  await sandbox.connect();
  assert.equal(await sandbox.isRunning(), true);
  const again = await commands.connect(handle.pid);
  await again.sendStdin("after");
  await again.closeStdin();
  assert.equal((await again.wait()).stdout, "before after");
});

test("a kill ends a wait and a watch", async () => {
  const handle = await commands.run("sleep 100", { background: true });
  const watch = Promise.withResolvers();
  await files.watchDir("/tmp", () => {}, { onExit: watch.reject });
  const watched = rejects(watch.promise, SandboxNotRunningError, /sandbox was killed/);
  await sandbox.kill();
  await rejects(
    handle.wait(),
    SandboxNotRunningError,
    /sandbox was killed or reached its end of life/,
  );
  await watched;
  assert.equal(await sandbox.isRunning(), false);
  await rejects(commands.run("true"), SandboxNotRunningError);
  await rejects(files.write("a", "b"), SandboxNotRunningError);
});
