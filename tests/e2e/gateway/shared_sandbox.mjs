// The sandbox that test_gateway_guest.py made for its files of tests.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

import { Sandbox } from "e2b";

export const sandbox = await Sandbox.connect(process.env.SANDBOX_ID);

export const output = async (command, options) =>
  (await sandbox.commands.run(command, options)).stdout.trim();

export async function until(condition) {
  for (const deadline = Date.now() + 60_000; !(await condition()); await sleep(20)) {
    assert(Date.now() < deadline, `timed out: ${condition}`);
  }
}

// Checks the exact class, since the SDK's errors extend one another.
export const rejects = (promise, type, message = /./) =>
  assert.rejects(promise, (error) => {
    assert.equal(error.constructor, type, error.stack);
    assert.match(error.message, message);
    return true;
  });
