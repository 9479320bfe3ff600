// Every method of the SDK's commands, CommandHandle and pty.
import assert from "node:assert/strict";
import { createHash, randomBytes } from "node:crypto";
import { test } from "node:test";

import {
  AuthenticationError,
  CommandExitError,
  InvalidArgumentError,
  NotFoundError,
  SandboxError,
  TimeoutError,
} from "e2b";

import { output, rejects, sandbox, until } from "./shared_sandbox.mjs";

const { commands, pty } = sandbox;
const NO_PID = 999_999;
const background = (command, options) => commands.run(command, { background: true, ...options });
const pids = async () => (await commands.list()).map(({ pid }) => pid);

test("a command's output, variables, directory and user", async () => {
  let streamed = "";
  const result = await commands.run('echo "$A" $PWD $(whoami); echo ✓ >&2; cat', {
    envs: { A: "x=1\ny" },
    onStdout: (text) => (streamed += text),
  });
  const stdout = "x=1\ny /home/user user\n";
  assert.deepEqual(result, { exitCode: 0, error: undefined, stdout, stderr: "✓\n" });
  assert.equal(streamed, stdout);
  assert.equal(await output("echo $PWD $UID", { user: "root", cwd: "~" }), "/root 0");
  assert.equal(await output("pwd", { cwd: "../../usr/lib" }), "/usr/lib");
});

test("a command that fails, or cannot start", async () => {
  await assert.rejects(commands.run("echo out; exit 3"), (error) => {
    assert(error instanceof CommandExitError);
    assert.deepEqual([error.exitCode, error.error, error.stdout], [3, "exit status 3", "out\n"]);
    return true;
  });
  await rejects(
    commands.run("true", { cwd: "~/none" }),
    InvalidArgumentError,
    /cwd '\/home\/user\/none' does not exist/,
  );
  await rejects(commands.run("true", { cwd: "/root" }), InvalidArgumentError, /Permission denied/i);
  await rejects(commands.run("true", { cwd: "~root" }), InvalidArgumentError, /cannot expand/);
  await rejects(
    commands.run("true", { user: "nemo" }),
    AuthenticationError,
    /invalid username.*'nemo'/,
  );
  await rejects(commands.run("true", { envs: { "A=B": "" } }), InvalidArgumentError, /'A=B'/);
});

test("a timeout kills a command that it started, and only leaves one that it followed", async () => {
  const lasting = await background("sleep 100", { timeoutMs: 0 });
  const brief = await background("sleep 100", { timeoutMs: 1500 });
  const follower = await commands.connect(lasting.pid, { timeoutMs: 1500 });
  await rejects(brief.wait(), TimeoutError, /timeoutMs/);
  await rejects(follower.wait(), TimeoutError, /timeoutMs/);
  await until(async () => !(await pids()).includes(brief.pid));
  assert.equal(await commands.kill(lasting.pid), true);
});

test("list and kill", async () => {
  const handle = await background("sleep 100", { envs: { A: "b=c" }, cwd: "/tmp" });
  assert.deepEqual(await commands.list(), [
    {
      pid: handle.pid,
      cmd: "/bin/bash",
      args: ["-l", "-c", "sleep 100"],
      envs: { A: "b=c" },
      cwd: "/tmp",
    },
  ]);
  await rejects(handle.sendStdin("x"), SandboxError, /stdin not enabled/);
  assert.equal(await handle.kill(), true);
  assert.deepEqual(await pids(), []);
  await rejects(handle.wait(), CommandExitError, /^signal: killed$/);
  assert.deepEqual([handle.exitCode, handle.error], [-1, "signal: killed"]);
  assert.equal(await handle.kill(), false);
  assert.equal(await commands.kill(NO_PID), false);
  await rejects(commands.connect(NO_PID), NotFoundError, /process with pid 999999 not found/);
  await rejects(commands.sendStdin(NO_PID, "x"), NotFoundError);
  await rejects(commands.streamInput(NO_PID).close(), NotFoundError);
});

test("input arrives whole and in order, by calls and by a stream", async () => {
  const handle = await background("md5sum", { stdin: true });
  const pieces = ["text ✓", "", randomBytes(1_200_000), "a", randomBytes(300_000), "b"];
  await handle.sendStdin(pieces[0]);
  await commands.sendStdin(handle.pid, pieces[1]);
  await commands.sendStdin(handle.pid, pieces[2]);
  const stream = commands.streamInput(handle.pid);
  for (const piece of pieces.slice(3)) await stream.send(piece);
  await stream.close();
  await rejects(pty.sendInput(handle.pid, new Uint8Array(1)), SandboxError, /has no terminal/);
  await handle.closeStdin();
  const sum = pieces.reduce((hash, piece) => hash.update(piece), createHash("md5")).digest("hex");
  assert.equal((await handle.wait()).stdout, `${sum}  -\n`);
});

test("a command outlives its client, and connect gives all of its output", async () => {
  const first = await background("echo before; cat; echo after >&2", { stdin: true });
  await until(() => first.stdout === "before\n");
  await first.disconnect();
  const second = await commands.connect(first.pid);
  await second.sendStdin("typed\n");
  await commands.closeStdin(first.pid);
  await second.wait();
  assert.deepEqual(
    [second.stdout, second.stderr, second.exitCode],
    ["before\ntyped\n", "after\n", 0],
  );
  assert.equal(first.stdout, "before\n");
});

test("a terminal has its size, takes input, and can be connected to again", async () => {
  let screen = "";
  const onData = (bytes) => (screen += Buffer.from(bytes));
  const type = (pid, text) => pty.sendInput(pid, Buffer.from(text));
  const terminal = await pty.create({ cols: 91, rows: 17, onData, envs: { A: "b" }, cwd: "/tmp" });
  await type(terminal.pid, "echo $(stty size) $A $PWD $TERM\n");
  await until(() => screen.includes("17 91 b /tmp xterm-256color"));
  await rejects(commands.sendStdin(terminal.pid, "x"), SandboxError, /has a terminal/);
  await rejects(commands.closeStdin(terminal.pid), SandboxError, /Ctrl\+D/);
  await terminal.disconnect();

  await pty.resize(terminal.pid, { cols: 120, rows: 40 });
  const again = await pty.connect(terminal.pid, { onData });
  const keys = pty.streamInput(terminal.pid);
  await keys.send("stty size; exit 7\n");
  await keys.close();
  await rejects(again.wait(), CommandExitError, /exit status 7/);
  assert.match(screen, /40 120/);

  const other = await pty.create({ cols: 80, rows: 24, onData });
  assert.equal(await pty.kill(other.pid), true);
  assert.equal(await pty.kill(other.pid), false);
});
