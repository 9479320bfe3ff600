// @e2b/code-interpreter on the preset "jupyter". test_gateway_interpreter.py runs this.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { before, test } from "node:test";
import { crc32, inflateSync } from "node:zlib";

import { E2B, NotFoundError, Sandbox, TimeoutError } from "@e2b/code-interpreter";

const PATIENT = { timeoutMs: 1_200_000, requestTimeoutMs: 600_000 };
// After a refusal, runCode would leave its timer running, and keep Node from exiting.
const UNTIMED = { timeoutMs: 0, requestTimeoutMs: 0 };
const PROGRAM = "/usr/local/bin/snapvm-interpreter";
let sandbox;

before(async () => {
  sandbox = await Sandbox.create({ ...PATIENT, envs: { WIDE: "of the sandbox" } });
  writeFileSync(process.env.SANDBOX_ID_FILE, sandbox.sandboxId);
});

// Runs a cell that must succeed.
async function run(code, options = {}, where = sandbox) {
  const execution = await where.runCode(code, { ...UNTIMED, ...options });
  assert.equal(execution.error, undefined);
  return execution;
}

const text = async (...args) => (await run(...args)).text;
const stdout = async (...args) => (await run(...args)).logs.stdout.join("");
const bash = (code, options) => stdout(code, { language: "bash", ...options });

function post(path, body, headers = { "X-Access-Token": sandbox.envdAccessToken }) {
  return fetch(process.env.E2B_SANDBOX_URL + path, {
    method: "POST",
    headers: { "E2b-Sandbox-Id": sandbox.sandboxId, "E2b-Sandbox-Port": "49999", ...headers },
    body: JSON.stringify(body),
  });
}

// Checks every chunk's checksum, and returns the size and the rows, which are still filtered.
function readPng(base64) {
  const file = Buffer.from(base64, "base64");
  assert.equal(file.toString("latin1", 0, 8), "\x89PNG\r\n\x1a\n");
  const chunks = [];
  for (let at = 8; at < file.length; ) {
    const end = at + 8 + file.readUInt32BE(at);
    assert.equal(crc32(file.subarray(at + 4, end)), file.readUInt32BE(end));
    chunks.push({
      type: file.toString("latin1", at + 4, at + 8),
      data: file.subarray(at + 8, end),
    });
    at = end + 4;
  }
  assert.equal(chunks.at(-1).type, "IEND");
  const rows = inflateSync(
    Buffer.concat(chunks.filter((c) => c.type === "IDAT").map((c) => c.data)),
  );
  return { width: chunks[0].data.readUInt32BE(0), height: chunks[0].data.readUInt32BE(4), rows };
}

test("cells share their state, and are counted from 1", async () => {
  const first = await run("answer = 6 * 7; print('on record')");
  assert.deepEqual(
    [first.executionCount, first.results, first.logs.stdout],
    [1, [], ["on record\n"]],
  );
  const second = await run("answer", { language: "Python" });
  assert.deepEqual([second.executionCount, second.text], [2, "42"]);
  assert.equal(await stdout("!pwd"), "/home/user\r\n");
});

test("output arrives while the cell runs", async () => {
  const seen = [];
  const code = `
    import os, sys, time
    print('before', flush=True)
    while not os.path.exists('/tmp/go'): time.sleep(0.05)
    print('é\\u2028😀', file=sys.stderr, flush=True)
    print('\\x1e{"type": "error"}')
    'done'`;
  const execution = await run(code, {
    onStdout: async ({ line, timestamp }) => {
      assert.ok(Math.abs(timestamp / 1e6 - Date.now()) < 600_000);
      if (seen.push(line) === 1) await bash("touch /tmp/go");
    },
    onStderr: ({ line, error }) => seen.push(error && line),
    onResult: (result) => seen.push(result.text),
  });
  assert.equal(execution.logs.stdout.join(""), 'before\n\x1e{"type": "error"}\n');
  assert.deepEqual(execution.logs.stderr, ["é\u2028😀\n"]);
  assert.ok(seen.includes("done") && seen.includes("é\u2028😀\n"));
});

test("an exception is an error with a plain traceback", async () => {
  let reported;
  const { error } = await sandbox.runCode("1 / 0", { ...UNTIMED, onError: (e) => (reported = e) });
  assert.deepEqual(
    [error.name, error.value, reported],
    ["ZeroDivisionError", "division by zero", error],
  );
  assert.match(error.traceback, /1 \/ 0/);
  assert.doesNotMatch(error.traceback, /\x1b/);
});

test("a plot is a PNG", async () => {
  const { results } = await run(`
    import matplotlib.pyplot as plt
    plt.figure(figsize=(3, 2), dpi=100)
    plt.plot([1, 4, 9])
    plt.show()`);
  assert.deepEqual([results.length, results[0].isMainResult], [1, false]);
  const { width, height, rows } = readPng(results[0].png);
  assert.ok(width > 200 && width <= 300 && height > 150 && height <= 200, `${width}x${height}`);
  assert.equal(rows.length, height * (1 + 4 * width));
  assert.ok(new Set(rows).size > 50);
});

test("tables, JSON, images and other types have their own fields", async () => {
  const { results } = await run(`
    import numpy, pandas, PIL.Image
    display(pandas.DataFrame({'n': [0.1, None], 'day': pandas.to_datetime(['2020-01-02', None])}))
    display({'text/x-own': 'own', 'text/markdown': '*it*'}, raw=True)
    image = PIL.Image.new('RGB', (5, 3))
    image.show()
    image.save('saved.png')
    {'a': numpy.arange(2), 1: (None, float('nan'))}`);
  const [table, own, shown, saved, main] = results;
  assert.deepEqual(table.data, { n: [0.1, null], day: ["2020-01-02T00:00:00", null] });
  assert.match(table.html, /<table/);
  assert.deepEqual([own.markdown, own.raw.extra], ["*it*", { "text/x-own": "own" }]);
  assert.deepEqual([readPng(shown.png).width, readPng(saved.png).height], [5, 3]);
  assert.deepEqual([main.isMainResult, main.json], [true, { a: [0, 1], 1: [null, null] }]);
});

test("a cell has the sandbox's variables, and its own until it ends", async () => {
  const read =
    "import os; print(*(os.getenv(name, '-') for name in ('WIDE', 'OWN', 'SET')), sep=',')";
  const envs = { WIDE: "it's\nnew", OWN: "own" };
  assert.equal(await stdout(`${read}; os.environ['SET'] = 'set'`, { envs }), "it's\nnew,own,-\n");
  assert.equal(await stdout(read), "of the sandbox,-,set\n");
  assert.equal(await bash('echo "$WIDE,$OWN"', { envs }), "it's\nnew,own\n");
  assert.equal(await bash('echo "$WIDE,${OWN--}"'), "of the sandbox,-\n");
});

test("bash keeps its state, and reports a status", async () => {
  const failed = await sandbox.runCode(
    "cd /etc; declare -i n=2; f() { echo $((n * 2)) $PWD; }; echo no >&2; (exit 3)",
    { ...UNTIMED, language: "bash" },
  );
  assert.deepEqual([failed.error.value, failed.logs.stderr], ["3", ["no\n"]]);
  await assert.rejects(
    run("while :; do sleep 600; done", { language: "bash", timeoutMs: 1500 }),
    TimeoutError,
  );
  assert.equal(await bash("f"), "4 /etc\n");
  const exited = await sandbox.runCode("exit 7", { ...UNTIMED, language: "bash" });
  assert.match(exited.error.value, /exited with status 7/);
  assert.equal(await bash("pwd"), "/home/user\n");
});

test("code and results may be large", async () => {
  for (const size of [300_000, 1_100_000]) {
    assert.equal(await text(`len('${"é".repeat(size / 2)}')`), String(size / 2));
  }
  const { results, logs } = await run(
    "print('é' * 500_000); display({'text/html': 'x' * 7_000_000}, raw=True)",
  );
  assert.ok(logs.stdout.join("") === `${"é".repeat(500_000)}\n`);
  assert.equal(results[0].html.length, 7_000_000);
});

test("a timeout interrupts the cell, and keeps the state", async () => {
  await assert.rejects(run("import time; time.sleep(3600)", { timeoutMs: 2000 }), TimeoutError);
  assert.equal(await text("answer", { timeoutMs: 120_000 }), "42");
});

test("a silent cell sends fillers, and takes the Python SDK's nulls", async () => {
  const body = { code: "time.sleep(3)", context_id: null, language: null, env_vars: null };
  const headers = { "X-Access-Token": sandbox.envdAccessToken, "Keepalive-Ping-Interval": "1" };
  const lines = (await (await post("/execute", body, headers)).text()).trimEnd().split("\n");
  const types = new Set(lines.map((line) => JSON.parse(line).type));
  assert.deepEqual(types, new Set(["number_of_executions", "keepalive"]));
});

test("contexts are made, listed, restarted and removed", async () => {
  const context = await sandbox.createCodeContext({ cwd: "/root" });
  assert.deepEqual(context, { id: context.id, language: "python", cwd: "/root" });
  const listed = await sandbox.listCodeContexts();
  assert.deepEqual(
    listed.map((each) => each.language),
    ["python", "bash", "python"],
  );
  assert.deepEqual(listed.at(-1), context);
  const look =
    "import os; seen = 'answer' in dir(); answer = 1; f'{seen} {os.getcwd()} {os.getenv(\"WIDE\")}'";
  assert.equal(await text(look, { context }), "False /root of the sandbox");

  const cut = await sandbox.runCode("print('on', flush=True); import time; time.sleep(3600)", {
    ...UNTIMED,
    context,
    onStdout: () => sandbox.restartCodeContext(context),
  });
  assert.equal(cut.error.name, "ContextRestarting");
  assert.equal(await text(look, { context }), "False /root of the sandbox");

  const killed = await sandbox.runCode("os.kill(os.getpid(), 9)", { ...UNTIMED, context });
  assert.match(killed.error.value, /killed by signal 9/);
  assert.equal(await text(look, { context }), "False /root of the sandbox");

  await sandbox.removeCodeContext(context.id);
  assert.equal((await sandbox.listCodeContexts()).length, 2);
  await assert.rejects(run("1", { context }), NotFoundError);
  await assert.rejects(sandbox.restartCodeContext(context), NotFoundError);
  await assert.rejects(sandbox.removeCodeContext(context), NotFoundError);
  await assert.rejects(
    sandbox.createCodeContext({ cwd: "/missing" }),
    /400.*cannot enter the directory \/missing/,
  );
  await assert.rejects(sandbox.createCodeContext({ language: "r" }), /501.*python and bash/);
  await assert.rejects(run("1", { language: "js" }), /501.*python and bash/);
});

test("the traffic token runs no code", async () => {
  const token = sandbox.trafficAccessToken;
  assert.equal(
    (await post("/execute", { code: "1" }, { "E2B-Traffic-Access-Token": token })).status,
    401,
  );
  assert.equal((await post("/execute", { code: "1" }, { "X-Access-Token": token })).status, 403);
  // It can give the program arguments, and no more.
  await assert.rejects(sandbox.commands.run(`${PROGRAM} run python 1`, { user: "root" }), (error) =>
    /needs SNAPVM_RUN_CODE/.test(error.stderr),
  );
});

test("the state survives a pause, and forks draw different numbers", async () => {
  await run("import random, numpy");
  await sandbox.pause();
  sandbox = await new E2B().Sandbox.connect(sandbox.sandboxId, PATIENT);
  const draw = async (where) =>
    (await text("f'{answer} {random.random()} {numpy.random.rand()}'", {}, where)).split(" ");
  await draw(sandbox);
  const [fork] = await sandbox.fork(PATIENT);
  const [ours, theirs] = [await draw(sandbox), await draw(fork)];
  assert.deepEqual([ours[0], theirs[0]], ["42", "42"]);
  assert.notEqual(ours[1], theirs[1]);
  assert.notEqual(ours[2], theirs[2]);

  // A seed that the code chose is kept.
  await run("random.seed(1); numpy.random.seed(1)", {}, fork);
  await fork.pause();
  await fork.connect(PATIENT);
  assert.deepEqual(await draw(fork), ["42", "0.13436424411240122", "0.417022004702574"]);

  const doomed = run(
    "print('on', flush=True); time.sleep(3600)",
    { onStdout: () => fork.kill() },
    fork,
  );
  await assert.rejects(doomed, { name: "TimeoutError", message: /sandbox was killed/ });
  await assert.rejects(run("1", {}, fork), TimeoutError);
  await assert.rejects(fork.listCodeContexts(), TimeoutError);
});

test("a restart finds a package that was installed over one of the preset", async () => {
  await bash(
    "echo 'new = 1' > $(python3 -c 'import site; print(site.getsitepackages()[0])')/pandas.py",
  );
  await sandbox.restartCodeContext("python");
  assert.equal(await text("import pandas; pandas.new"), "1");
});
