// E2B's calls on sandboxes, on the Debian image as the template "base".
import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { AuthenticationError, Sandbox, SandboxNotFoundError, SandboxNotRunningError } from "e2b";

const BOOT_ID = "/proc/sys/kernel/random/boot_id";
const output = async (sandbox, command) => (await sandbox.commands.run(command)).stdout.trim();
const secondsLeft = async (sandbox) => ((await sandbox.getInfo()).endAt - Date.now()) / 1000;

async function until(condition) {
  for (const deadline = Date.now() + 60_000; !(await condition()); await sleep(100)) {
    assert(Date.now() < deadline, `timed out: ${condition}`);
  }
}

async function killAll() {
  const listed = await Sandbox.list().nextItems();
  await Promise.all(listed.map(({ sandboxId }) => Sandbox.kill(sandboxId)));
}

let sandbox;
before(async () => {
  sandbox = await Sandbox.create({
    metadata: { "a key": "50% & more=1", ünï: "✓" },
    envs: { GREETING: "hello there" },
    timeoutMs: 900_000,
  });
});
after(killAll);

test("a sandbox has its metadata, its variables and E2B's user", async () => {
  const info = await sandbox.getInfo();
  assert.deepEqual(info.metadata, { "a key": "50% & more=1", ünï: "✓" });
  assert.deepEqual([info.templateId, info.state, info.cpuCount], ["base", "running", 1]);
  assert.deepEqual(info.lifecycle, { onTimeout: "kill", autoResume: false });
  assert.equal(info.network.allowPublicTraffic, false);
  assert.deepEqual(await Sandbox.getFullInfo(sandbox.sandboxId), info);
  assert.equal(
    await output(sandbox, "echo $(whoami) $PWD $GREETING"),
    "user /home/user hello there",
  );
  const [found] = await Sandbox.list({ query: { metadata: info.metadata } }).nextItems();
  assert.equal(found.sandboxId, sandbox.sandboxId);
  assert.match(sandbox.getHost(3000), new RegExp(`^3000-${sandbox.sandboxId}\\.localhost:\\d+$`));
});

test("connect lengthens a timeout, and only setTimeout shortens it", async () => {
  await Sandbox.connect(sandbox.sandboxId, { timeoutMs: 10_000 });
  assert((await secondsLeft(sandbox)) > 600);
  await sandbox.connect({ timeoutMs: 2_000_000 });
  assert((await secondsLeft(sandbox)) > 1900);
  await sandbox.setTimeout(1_000_000);
  assert((await secondsLeft(sandbox)) <= 1000);
});

test("metrics follow the guest's work", async () => {
  const [idle] = await sandbox.getMetrics();
  await output(sandbox, "head -c 20M /dev/zero | tee /dev/shm/a > a");
  const busy = await sandbox.commands.run("echo; while :; do :; done", { background: true });
  await until(() => busy.stdout);
  const [loaded] = await Sandbox.getMetrics(sandbox.sandboxId, { start: new Date(0) });
  await busy.kill();
  assert(loaded.cpuUsedPct > 50, loaded.cpuUsedPct);
  for (const key of ["memUsed", "diskUsed"]) {
    const grown = (loaded[key] - idle[key]) / 2 ** 20;
    assert(grown > 10 && grown < 45, `${key} grew by ${grown} MiB`);
  }
  assert(loaded.memUsed < loaded.memTotal && loaded.diskUsed < loaded.diskTotal);
  assert.deepEqual(await sandbox.getMetrics({ end: new Date(Date.now() - 60_000) }), []);
});

test("a pause keeps processes and stops the timeout, and connect resumes", async () => {
  const cat = await sandbox.commands.run("cat", { background: true, stdin: true, timeoutMs: 0 });
  await cat.disconnect();
  await sandbox.setTimeout(4000);
  assert.equal(await sandbox.pause(), true);
  assert.equal(await sandbox.betaPause(), false);
  assert.equal(await sandbox.isRunning(), false);
  await assert.rejects(output(sandbox, "true"), SandboxNotRunningError);
  await sleep(6000);
  assert.equal((await sandbox.getInfo()).state, "paused");

  const resumed = await Sandbox.connect(sandbox.sandboxId, { timeoutMs: 900_000 });
  assert((await secondsLeft(resumed)) < 901);
  const again = await resumed.commands.connect(cat.pid);
  await resumed.commands.sendStdin(cat.pid, "alive");
  await resumed.commands.closeStdin(cat.pid);
  assert.equal((await again.wait()).stdout, "alive");
});

test("forks have their parent's state, and then their own", async () => {
  await sandbox.files.write("/dev/shm/note", "parent");
  const [first, second] = await sandbox.fork({ count: 2, timeoutMs: 120_000 });
  await first.files.write("/dev/shm/note", "first");
  const notes = [sandbox, first, second].map((each) => each.files.read("/dev/shm/note"));
  assert.deepEqual(await Promise.all(notes), ["parent", "first", "parent"]);
  assert((await secondsLeft(second)) <= 120);
  assert.deepEqual(
    [await first.kill(), await first.kill(), await second.kill()],
    [true, false, true],
  );
  assert.equal(await first.isRunning(), false);
  for (const call of ["getInfo", "connect", "pause", "fork", "getMetrics", "createSnapshot"]) {
    await assert.rejects(Sandbox[call](first.sandboxId), SandboxNotFoundError, call);
  }
});

test("a snapshot is a template, with memory or without", async () => {
  await sandbox.files.write("kept", "on disk");
  const warm = await sandbox.createSnapshot({ name: "Warm" });
  const cold = await Sandbox.createSnapshot(sandbox.sandboxId, { mode: "filesystem" });
  assert.deepEqual([warm.names, cold.names], [["warm:default"], []]);
  assert.deepEqual(await sandbox.listSnapshots().nextItems(), [cold, warm]);
  assert.deepEqual(await Sandbox.listSnapshots({ name: "warm" }).nextItems(), [warm]);

  const copy = await Sandbox.create(warm.snapshotId, { metadata: { own: "yes" } });
  assert.equal(await output(copy, "echo $(cat /dev/shm/note) $GREETING"), "parent hello there");
  assert.deepEqual((await copy.getInfo()).metadata, { own: "yes" });
  const booted = await Sandbox.create(cold.snapshotId, { requestTimeoutMs: 300_000 });
  assert.equal(await booted.files.read("kept"), "on disk");
  assert.equal(await booted.files.exists("/dev/shm/note"), false);
  await Promise.all([copy.kill(), booted.kill()]);

  assert.equal(await Sandbox.deleteSnapshot(warm.snapshotId), true);
  assert.equal(await Sandbox.deleteSnapshot(warm.snapshotId), false);
  await assert.rejects(Sandbox.create(warm.snapshotId), /404.*not found/);
});

test("a timeout kills a sandbox, or pauses it until it is used", async () => {
  const lifecycle = { onTimeout: "pause", autoResume: true };
  const [doomed, sleeper] = await Promise.all([
    Sandbox.create({ timeoutMs: 3000 }),
    Sandbox.create({ timeoutMs: 3000, lifecycle }),
  ]);
  const boot = await sleeper.files.read(BOOT_ID);
  await until(async () => !(await doomed.isRunning()));
  await assert.rejects(doomed.getInfo(), SandboxNotFoundError);
  await until(async () => (await sleeper.getInfo()).state === "paused");
  assert.equal(await sleeper.files.read(BOOT_ID), boot);
  assert.deepEqual((await sleeper.getInfo()).lifecycle, lifecycle);
});

test("network rules narrow the token's ceiling, and cannot pass it", async () => {
  const reached = (from) =>
    output(
      from,
      `for h in one two; do (: < /dev/tcp/$h.test/${process.env.SITE_PORT}) 2>&- && echo -n $h; done; :`,
    );
  assert.equal(await reached(sandbox), "onetwo");
  // The address lets the name lead to loopback.
  const allowOut = ["one.test", process.env.SITE_ADDRESS];
  await sandbox.updateNetwork({ allowOut, denyOut: ({ allTraffic }) => [allTraffic] });
  assert.equal(await reached(sandbox), "one");
  assert.deepEqual((await sandbox.getInfo()).network.allowOut, allowOut);
  await assert.rejects(Sandbox.updateNetwork(sandbox.sandboxId, {}), /only an admin may widen/);

  assert.equal(await reached(await Sandbox.create({ allowInternetAccess: false })), "");
  await assert.rejects(
    Sandbox.create({ network: { allowOut: ["three.test"] } }),
    /403.*'three.test', which is beyond the ceiling of token 'agent'/,
  );
});

test("a wrong key, and what is not implemented, are errors that say so", async () => {
  await assert.rejects(Sandbox.create({ apiKey: "e2b_00" }), AuthenticationError);
  const egressProxy = { address: "proxy.test:1080" };
  await assert.rejects(
    Sandbox.create({ network: { egressProxy } }),
    /not implement network.egressProxy/,
  );
  await assert.rejects(Sandbox.create({ volumeMounts: { "/v": "v" } }), /not implement/);
});
