// The OpenAI Agents SDK's E2B sandbox, with a scripted model. test_gateway_clients.py runs this.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { test } from "node:test";

import { run } from "@openai/agents";
import { E2BSandboxClient } from "@openai/agents-extensions/sandbox/e2b";
import { Manifest, SandboxAgent, filesystem, shell } from "@openai/agents/sandbox";
import { ScriptedModel, assistantMessage, functionCall } from "@openai/agents/testing";
import { Sandbox } from "e2b";

const manifest = new Manifest({
  entries: { "src/add.sh": { type: "file", content: "echo $(($1 - $2))\n" } },
  environment: { WHO: "the manifest" },
});

let lastCallId = 0;
const command = (cmd) => functionCall("exec_command", { cmd }, { callId: `call-${++lastCallId}` });
const patch = (operation) => ({
  type: "apply_patch_call",
  callId: `call-${++lastCallId}`,
  status: "completed",
  operation,
});
const fix = () => [
  patch({
    type: "update_file",
    path: "src/add.sh",
    diff: "@@\n-echo $(($1 - $2))\n+echo $(($1 + $2))\n",
  }),
  patch({ type: "create_file", path: "NOTES", diff: "+fixed\n" }),
];

// The model makes each of `calls` in a turn of its own. Returns the results that it was given.
async function act(sandbox, ...calls) {
  const turns = calls.map((call) => [call]);
  const model = new ScriptedModel([...turns, [assistantMessage("done")]]);
  const capabilities = [shell(), filesystem()];
  const agent = new SandboxAgent({ name: "coder", model, defaultManifest: manifest, capabilities });
  assert.equal((await run(agent, "Go on.", { sandbox })).finalOutput, "done");
  model.assertComplete();
  const resultOf = ({ callId }) =>
    model.lastCall.request.input.findLast((item) => item.callId === callId);
  return calls.map(resultOf).map((result) => result.output?.text ?? result.status);
}

const running = async () => (await Sandbox.list().nextItems()).map((info) => info.sandboxId);

test("an agent runs commands and applies a patch, in a sandbox that ends with the run", async () => {
  const [before, updated, created, after, failed] = await act(
    { client: new E2BSandboxClient({ metadata: { test: "patch" } }) },
    command('echo "$(sh src/add.sh 5 3) in $PWD, from $WHO"'),
    ...fix(),
    command("sh src/add.sh 5 3; cat NOTES"),
    command("echo wrong >&2; exit 3"),
  );
  assert.match(before, /exited with code 0\n.*^2 in \/workspace, from the manifest$/ms);
  assert.deepEqual([updated, created], ["completed", "completed"]);
  assert.match(after, /^8\nfixed$/m);
  assert.match(failed, /exited with code 3\n.*^wrong$/ms);
  assert.deepEqual(await running(), []);
});

test("a session is paused and resumed, and restored from a snapshot", async () => {
  const client = new E2BSandboxClient({ pauseOnExit: true, workspacePersistence: "snapshot" });
  const first = await client.create(manifest);
  const id = first.state.sandboxId;
  const start = "sleep 3600 >/dev/null 2>&1 & echo $! > pid; echo kept > state";
  await act({ session: first }, ...fix(), command(start));
  const saved = JSON.stringify(await client.serializeSessionState(first.state));
  await first.close();
  assert.equal((await Sandbox.getInfo(id)).state, "paused");

  // If the sandbox were gone, this would make another.
  const session = await client.resume(await client.deserializeSessionState(JSON.parse(saved)));
  assert.equal(session.state.sandboxId, id);
  const look = "cat state /proc/$(cat pid)/comm";
  const archive = await session.persistWorkspace();
  const [resumed] = await act({ session }, command(`${look}; echo spoilt > state`));
  assert.match(resumed, /^kept\nsleep$/m);

  await session.hydrateWorkspace(archive);
  assert.notEqual(session.state.sandboxId, id);
  assert.match((await act({ session }, command(look)))[0], /^kept\nsleep$/m);
  assert.deepEqual(await running(), [session.state.sandboxId]);
  await session.delete();
  writeFileSync(process.env.SANDBOX_ID_FILE, id);
});
