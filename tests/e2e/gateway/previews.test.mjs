// A sandbox's ports, as a program that is written for E2B reaches them.
import assert from "node:assert/strict";
import { test } from "node:test";

import { Sandbox } from "e2b";

const PORT_CLOSED = "The sandbox is running but port is not open";

async function serve(sandbox) {
  await sandbox.files.write("/www/index.html", "home");
  // The image has no bash for `commands.run`.
  const argv = ["httpd", "-p", "8000", "-h", "/www"].map(btoa);
  const message = Buffer.from(JSON.stringify({ session: sandbox.sandboxId, spec: { argv } }));
  const prefix = Buffer.alloc(5);
  prefix.writeUInt32BE(message.length, 1);
  const reply = await fetch(`${process.env.E2B_API_URL}/snapvm.v1.CommandService/Exec`, {
    method: "POST",
    headers: { "Content-Type": "application/connect+json", "X-API-Key": process.env.E2B_API_KEY },
    body: Buffer.concat([prefix, message]),
  });
  assert.match(await reply.text(), /"ended"/);
}

const visit = (sandbox, port, headers = {}) =>
  fetch(`http://${sandbox.getHost(port)}`, { headers });

test("a sandbox's ports need its traffic token", async (t) => {
  const sandbox = await Sandbox.create("busybox");
  t.after(() => sandbox.kill());
  await serve(sandbox);
  const login = { "e2b-traffic-access-token": sandbox.trafficAccessToken };
  assert.equal((await visit(sandbox, 8000)).status, 403);
  assert.equal(await (await visit(sandbox, 8000, login)).text(), "home");
  assert.equal((await (await visit(sandbox, 8001, login)).json()).message, PORT_CLOSED);
});

test("a public sandbox needs no token, and a visit resumes it", async (t) => {
  const sandbox = await Sandbox.create("busybox", {
    network: { allowPublicTraffic: true },
    lifecycle: { onTimeout: "pause", autoResume: true },
  });
  t.after(() => sandbox.kill());
  await serve(sandbox);
  assert.equal(await (await visit(sandbox, 8000)).text(), "home");
  assert.equal((await visit(sandbox, 8000, { cookie: "snapvm_preview=expired" })).status, 200);
  await sandbox.pause();
  assert.equal(await (await visit(sandbox, 8000)).text(), "home");
  await sandbox.kill();
  const gone = await visit(sandbox, 8000);
  assert.deepEqual([gone.status, (await gone.json()).message], [502, "The sandbox was not found"]);
});
