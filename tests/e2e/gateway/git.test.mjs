// Every method of the SDK's git, which runs commands. The remote is a directory in the guest.
import assert from "node:assert/strict";
import { test } from "node:test";

import { sandbox } from "./shared_sandbox.mjs";

const { files, git } = sandbox;
const [WORK, REMOTE, CLONE] = ["/tmp/git/work", "/tmp/git/remote", "/tmp/git/clone"];

test("settings", async () => {
  await git.configureUser("Ada", "ada@example.invalid");
  await git.setConfig("init.defaultBranch", "main");
  assert.equal(await git.getConfig("user.name"), "Ada");
  await git.dangerouslyAuthenticate({
    username: "ada",
    password: "dummy",
    host: "example.invalid",
  });
  assert.equal(await files.read(".git-credentials"), "https://ada:dummy@example.invalid\n");
});

test("commits and branches", async () => {
  await git.init(WORK);
  await files.write(`${WORK}/note`, "first");
  await git.add(WORK);
  await git.commit(WORK, "First");
  await git.createBranch(WORK, "side");
  await files.write(`${WORK}/note`, "second");
  assert.equal((await git.status(WORK)).isClean, false);
  await git.restore(WORK, { paths: ["note"] });
  assert.equal(await files.read(`${WORK}/note`), "first");
  await files.remove(`${WORK}/note`);
  await git.reset(WORK, { mode: "hard" });
  assert.equal(await files.exists(`${WORK}/note`), true);
  await git.checkoutBranch(WORK, "main");
  await git.deleteBranch(WORK, "side");
  assert.deepEqual(await git.branches(WORK), { branches: ["main"], currentBranch: "main" });
});

test("a remote", async () => {
  await git.init(REMOTE, { bare: true });
  await git.clone(REMOTE, { path: CLONE });
  await git.remoteAdd(WORK, "origin", REMOTE);
  assert.equal(await git.remoteGet(WORK, "origin"), REMOTE);
  await git.push(WORK, { remote: "origin", branch: "main" });
  await git.pull(CLONE, { remote: "origin", branch: "main" });
  assert.equal(await files.read(`${CLONE}/note`), "first");
});
