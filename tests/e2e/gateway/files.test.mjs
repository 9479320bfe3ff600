// Every method of the SDK's files, and signed URLs.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { test } from "node:test";

import {
  AuthenticationError,
  FileNotFoundError,
  InvalidArgumentError,
  NotEnoughSpaceError,
  SandboxError,
  TimeoutError,
} from "e2b";

import { output, rejects, sandbox, until } from "./shared_sandbox.mjs";

const { files } = sandbox;
const written = (path) => ({
  name: path.split("/").pop(),
  path,
  type: "file",
  metadata: undefined,
});

async function ownerOf(path) {
  const { owner, group } = await files.getInfo(path);
  return `${owner}:${group}`;
}

test("what is written is read back, in every form", async () => {
  assert.deepEqual(await files.write("a/b ✓.txt", "text ✓"), written("/home/user/a/b ✓.txt"));
  assert.equal(await files.read("~/a/b ✓.txt"), "text ✓");
  assert.equal(await (await files.read("a/../a/b ✓.txt", { format: "blob" })).text(), "text ✓");
  await files.write("a/b ✓.txt", "");
  assert.equal(await files.read("a/b ✓.txt"), "");
  assert.match(await files.read("/proc/version"), /^Linux version/);

  const bytes = randomBytes(700_000);
  const forms = [
    [new Blob([bytes]), {}],
    [new Blob([bytes]), { useOctetStream: true }],
    [new Blob([bytes]).stream(), {}],
    [new Blob([bytes]), { gzip: true }],
  ];
  for (const [index, [data, options]] of forms.entries()) {
    await files.write(`binary-${index}`, data, options);
    assert(
      bytes.equals(await files.read(`binary-${index}`, { format: "bytes", gzip: options.gzip })),
    );
  }
  const stream = await files.read("binary-0", { format: "stream" });
  assert(bytes.equals(Buffer.concat(await Array.fromAsync(stream))));
});

test("several files at once", async () => {
  const entries = ["many/one", "/tmp/many/twö"].map((path) => ({
    path,
    data: `\r\n--${path}\r\n`,
  }));
  assert.deepEqual(
    await files.writeFiles(entries),
    ["/home/user/many/one", "/tmp/many/twö"].map(written),
  );
  for (const { path, data } of entries) assert.equal(await files.read(path), data);
  const twice = [
    { path: "twice", data: "1" },
    { path: "~/twice", data: "2" },
  ];
  await rejects(files.write(twice), InvalidArgumentError, /same path/);
  assert.equal(await files.read("twice"), "1");
});

test("a file call has root's rights, and what it makes is the user's", async () => {
  await files.write("/srv/new/deep/file", "x");
  assert.equal(
    await output("stat -c %U /srv /srv/new /srv/new/deep /srv/new/deep/file"),
    "root\nuser\nuser\nuser",
  );
  assert.equal((await files.write("secret", "y", { user: "root" })).path, "/root/secret");
  assert.equal(await ownerOf("/root/secret"), "root:root");
  assert.equal(await files.read("/root/secret"), "y");
  await files.rename("/root/secret", "/opt/made/secret");
  assert.deepEqual(
    [await ownerOf("/opt/made"), await ownerOf("/opt/made/secret")],
    ["user:user", "root:root"],
  );
  await files.remove("/opt/made");
  assert.equal(await files.exists("/opt/made"), false);
});

test("entries, links and listings", async () => {
  assert.equal(await files.makeDir("tree/b/c"), true);
  assert.equal(await files.makeDir("tree/b"), false);
  await output(
    "cd tree; printf 1234 > a; ln -s b/c deep; ln -s deep/../../a link; ln -s no broken; ln -s loop loop",
  );
  const { modifiedTime, ...info } = await files.getInfo("tree/a");
  assert.deepEqual(info, {
    ...written("/home/user/tree/a"),
    ...{
      size: 4,
      mode: 0o644,
      permissions: "-rw-r--r--",
      owner: "user",
      group: "user",
      symlinkTarget: undefined,
    },
  });
  assert(Math.abs(modifiedTime - Date.now()) < 600_000);
  const directory = await files.getInfo("/tmp");
  assert.deepEqual(
    [directory.type, directory.mode, directory.permissions],
    ["dir", 0o777, "dtrwxrwxrwx"],
  );

  const listed = async (path, options) =>
    (await files.list(path, options)).map((entry) =>
      [entry.path, entry.type, entry.symlinkTarget]
        .join(" ")
        .replaceAll("/home/user/tree/", "")
        .trim(),
    );
  const links = ["broken symlink no", "deep symlink b/c", "link symlink a", "loop symlink loop"];
  assert.deepEqual(await listed("tree"), ["a file", "b dir", ...links]);
  assert.deepEqual(await listed("/home/user/tree/", { depth: 5 }), [
    "a file",
    "b dir",
    "b/c dir",
    ...links,
  ]);
  assert.deepEqual(await listed("tree/deep"), []);

  assert.equal((await files.rename("tree/a", "tree/b/moved")).path, "/home/user/tree/b/moved");
  assert.deepEqual(
    [await files.exists("tree/a"), await files.exists("tree/b/moved")],
    [false, true],
  );
  assert.equal(await files.exists("tree/b/moved/below"), false);
  await files.remove("tree/a");
});

test("errors have their types", async () => {
  await rejects(files.read("none"), FileNotFoundError, /path '\/home\/user\/none' does not exist/);
  await rejects(files.getInfo("none"), FileNotFoundError);
  await rejects(files.list("none"), FileNotFoundError);
  await rejects(files.rename("none", "nowhere/other"), FileNotFoundError);
  assert.equal(await files.exists("nowhere"), false);
  await rejects(
    files.watchDir("none", () => {}),
    FileNotFoundError,
  );
  await rejects(files.read("/etc"), InvalidArgumentError, /directory/);
  await rejects(files.write("~", "x"), InvalidArgumentError, /directory/);
  await rejects(files.list("/etc/passwd"), InvalidArgumentError, /directory/);
  await rejects(files.makeDir("/etc/passwd"), InvalidArgumentError, /not a directory/);
  await rejects(
    files.watchDir("/etc/passwd", () => {}),
    InvalidArgumentError,
    /directory/,
  );
  await rejects(files.remove(""), InvalidArgumentError, /empty/);
  await rejects(files.read("/etc/passwd", { user: "nemo" }), AuthenticationError, /'nemo'/);
  await rejects(files.list("/", { user: "nemo" }), AuthenticationError, /'nemo'/);
  await rejects(
    files.write("m", "x", { metadata: { a: "b" } }),
    SandboxError,
    /does not implement file metadata/,
  );
  assert.equal(await files.exists("m"), false);
  await output("mount -t tmpfs -o size=4k none /mnt", { user: "root" });
  await rejects(files.write("/mnt/large", "x".repeat(3_000_000)), NotEnoughSpaceError);
});

test("a watch reports each change as E2B does", async () => {
  await files.makeDir("watched/sub");
  const events = [];
  const note = ({ type, name, entry }) =>
    events.push([type, name, entry?.path ?? ""].join(" ").trim());
  const expect = async (...wanted) => {
    await until(() => events.length >= wanted.length);
    assert.deepEqual(events.splice(0), wanted);
  };
  const watch = await files.watchDir("watched", note, {
    recursive: true,
    allowNetworkMounts: true,
  });
  await files.write("watched/sub/f", "1");
  await expect("create sub/f", "chmod sub/f", "write sub/f");
  await files.write("watched/sub/f", "2");
  await expect("chmod sub/f", "write sub/f");
  await output("cd watched; echo >> sub/f; mv sub/f '#1'; chmod 600 '#1'");
  await expect("write sub/f", "rename sub/f", "create #1", "chmod #1");
  await watch.stop();

  await files.watchDir("watched", note, {
    includeEntry: true,
    onExit: (error) => events.push(error ?? "exit"),
  });
  await files.makeDir("watched/new");
  await expect("create new /home/user/watched/new");
  await files.remove("watched/#1");
  await expect("remove #1");
  await files.rename("watched", "unwatched");
  await expect("remove .", "exit");

  const ended = await new Promise((onExit) =>
    files.watchDir("/tmp", note, { timeoutMs: 500, onExit }),
  );
  assert(ended instanceof TimeoutError);
});

test("a signed URL reads or writes one file, with no token", async () => {
  const post = (url, name) => {
    const body = new FormData();
    body.append("file", new Blob(["<script>"]), name);
    return fetch(url, { method: "POST", body });
  };
  const refusal = async (reply) => [reply.status, (await reply.json()).message];
  const uploaded = async (url, name) => (await (await post(url, name)).json())[0].path;
  assert.equal(await uploaded(await sandbox.uploadUrl("page.html"), "x"), "/home/user/page.html");
  assert.equal(await uploaded(await sandbox.uploadUrl("~/r", { user: "root" }), "x"), "/root/r");
  assert.equal(await uploaded(await sandbox.uploadUrl(), "/tmp/any"), "/tmp/any");
  assert.deepEqual(
    [await ownerOf("page.html"), await ownerOf("/root/r")],
    ["user:user", "root:root"],
  );
  assert.equal(await (await fetch(await sandbox.downloadUrl("/root/r"))).text(), "<script>");

  const url = await sandbox.downloadUrl("page.html", { useSignatureExpiration: 100 });
  const reply = await fetch(url);
  assert.equal(await reply.text(), "<script>");
  assert.equal(reply.headers.get("Content-Type"), "application/octet-stream");
  assert.match(reply.headers.get("Content-Disposition"), /^attachment;.*page\.html$/);
  assert.equal(await (await fetch(url, { headers: { Range: "bytes=1-3" } })).text(), "scr");

  assert.deepEqual(await refusal(await fetch(url.replace("page.html", ".bashrc"))), [
    401,
    "invalid signature",
  ]);
  assert.deepEqual(await refusal(await fetch(`${url}&username=root`)), [401, "invalid signature"]);
  assert.deepEqual(await refusal(await post(url, "x")), [401, "invalid signature"]);
  assert.deepEqual(await refusal(await fetch(url.split("&")[0])), [
    401,
    "missing signature query parameter",
  ]);
  const expired = await sandbox.downloadUrl("page.html", { useSignatureExpiration: -100 });
  assert.deepEqual(await refusal(await fetch(expired)), [401, "signature is already expired"]);
});
