// Breaks a file in a session, finds the step that did it, shows what it changed, and undoes it.
//
//   SNAPVM_TOKEN=... npm start -- [IMAGE [MEMORY_MIB]]
import { ConnectError } from "@connectrpc/connect";

import { connect } from "./client.js";
import { DiskChange_Kind } from "./gen/snapvm/v1/disk_pb.js";
import { type Step, Step_Kind } from "./gen/snapvm/v1/step_pb.js";

const [image = "busybox", memoryMib = "512"] = process.argv.slice(2);
const { sessions, commands, disks } = connect(
  process.env.SNAPVM_URL ?? "http://localhost:7480",
  process.env.SNAPVM_TOKEN ?? "",
);

/** A guest chooses these bytes, so they must not be able to control the terminal. */
function printable(text: string): string {
  return text.replace(/[^\P{C}\n\t]/gu, (each) => `\\u{${each.codePointAt(0)?.toString(16)}}`);
}

function decode(bytes: Uint8Array): string {
  return printable(new TextDecoder().decode(bytes));
}

/** Runs a script, and prints its output as it comes. */
async function run(session: string, script: string): Promise<void> {
  console.log(`$ ${script}`);
  const argv = ["sh", "-c", script].map((word) => new TextEncoder().encode(word));
  const decoder = new TextDecoder();
  for await (const { update } of commands.exec({ session, spec: { argv } })) {
    if (update.case === "output") {
      process.stdout.write(printable(decoder.decode(update.value.data, { stream: true })));
    } else if (update.case === "ended" && update.value.command?.exit?.status !== 0) {
      console.log(`(exit status ${update.value.command?.exit?.status})`);
    }
  }
}

async function listSteps(session: string): Promise<Step[]> {
  const steps: Step[] = [];
  let pageToken = "";
  do {
    const page = await sessions.listSteps({ session, pageToken });
    steps.push(...page.steps);
    pageToken = page.nextPageToken;
  } while (pageToken !== "");
  return steps;
}

async function printDiff(beforeRef: string, afterRef: string): Promise<void> {
  for await (const { changes } of disks.diffDisks({ beforeRef, afterRef })) {
    for (const { kind, path, hunks } of changes) {
      process.stdout.write(`${DiskChange_Kind[kind]} ${decode(path)}\n${decode(hunks)}`);
    }
  }
}

async function demonstrate(session: string): Promise<void> {
  await run(session, "echo port=80 > /app.conf");
  await run(session, "sed -i s/80/eighty/ /app.conf");
  await run(session, "grep port=80 /app.conf");

  console.log("# log");
  const steps = await listSteps(session);
  for (const step of steps) {
    console.log(`${step.number} ${Step_Kind[step.kind]} ${printable(step.summary)}`);
  }
  const culprit = steps.find((step) => step.summary.includes("sed"));
  if (culprit === undefined) throw new Error("the log lacks a step");

  console.log(`# diff of step ${culprit.number}`);
  const after = `${session}@${culprit.number}`;
  await printDiff(`${after}^`, after);

  console.log(`# rewind to before step ${culprit.number}`);
  await sessions.rewindSession({ session, ref: `${after}^` });
  await run(session, "grep port=80 /app.conf");
}

try {
  const machine = { memoryBytes: BigInt(memoryMib) << 20n };
  const { name } = await sessions.createSession({ image, machine });
  try {
    await demonstrate(name);
  } finally {
    await sessions.deleteSession({ session: name });
  }
} catch (error) {
  if (!(error instanceof ConnectError)) throw error;
  console.error(`${error.metadata.get("snapvm-reason") ?? "failed"}: ${error.rawMessage}`);
  process.exitCode = 1;
}
