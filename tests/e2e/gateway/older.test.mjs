// An `e2b` from before its /v2 paths, through the basics. test_gateway_clients.py runs this.
import assert from "node:assert/strict";
import { after, before, test } from "node:test";

import { CommandExitError, NotFoundError, Sandbox } from "e2b-before-v2";

let sandbox;

before(async () => {
  sandbox = await Sandbox.create({ metadata: { sdk: "older" }, envs: { WIDE: "wide" } });
});
after(() => sandbox.kill());

const listed = (query) =>
  Sandbox.list({ query: { metadata: { sdk: "older" }, ...query } }).nextItems();

test("connect, list, info and timeout", async () => {
  assert.equal(await (await Sandbox.connect(sandbox.sandboxId)).isRunning(), true);
  assert.deepEqual(
    (await listed()).map((info) => info.sandboxId),
    [sandbox.sandboxId],
  );
  await sandbox.setTimeout(3_600_000);
  const { state, metadata, name, endAt } = await sandbox.getInfo();
  assert.deepEqual([state, metadata, name], ["running", { sdk: "older" }, "base"]);
  assert.ok(Math.abs(endAt - Date.now() - 3_600_000) < 120_000, String(endAt));
});

test("commands", async () => {
  const { stdout } = await sandbox.commands.run("echo $WIDE $OWN $USER", { envs: { OWN: "own" } });
  assert.equal(stdout, "wide own user\n");
  await assert.rejects(sandbox.commands.run("echo no >&2; exit 3"), (error) => {
    assert.deepEqual([error.exitCode, error.stderr], [3, "no\n"]);
    return error instanceof CommandExitError;
  });
  const reader = await sandbox.commands.run("head -n 1", { background: true, stdin: true });
  assert.ok((await sandbox.commands.list()).some(({ pid }) => pid === reader.pid));
  await sandbox.commands.sendStdin(reader.pid, "typed\n");
  assert.equal((await reader.wait()).stdout, "typed\n");
});

test("files", async () => {
  assert.equal((await sandbox.files.write("dir/a.txt", "é")).path, "/home/user/dir/a.txt");
  await sandbox.files.rename("dir/a.txt", "dir/b.txt");
  assert.deepEqual(
    (await sandbox.files.list("dir")).map(({ name, size }) => [name, size]),
    [["b.txt", 2]],
  );
  assert.equal(await sandbox.files.read("dir/b.txt"), "é");
  await sandbox.files.remove("dir");
  await assert.rejects(sandbox.files.read("dir/b.txt"), NotFoundError);
});

test("pause, resume and kill", async () => {
  await sandbox.files.write("kept", "kept");
  assert.equal(await sandbox.pause(), true);
  assert.equal(await sandbox.isRunning(), false);
  assert.equal((await listed({ state: ["paused"] })).length, 1);
  sandbox = await Sandbox.connect(sandbox.sandboxId);
  assert.equal(await sandbox.files.read("kept"), "kept");
  assert.equal(await Sandbox.kill(sandbox.sandboxId), true);
  assert.equal(await Sandbox.kill(sandbox.sandboxId), false);
  await assert.rejects(Sandbox.connect(sandbox.sandboxId), NotFoundError);
});
