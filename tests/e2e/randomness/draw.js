// Runs in a guest. Warms its generators, and prints what they give once /go exists.
const crypto = require("node:crypto");
const { existsSync } = require("node:fs");
const { Duplex } = require("node:stream");
const tls = require("node:tls");

const secureContext = tls.createSecureContext({ ca: [] });

function hello() {
  return new Promise((resolve) => {
    const socket = new Duplex({ read() {}, write: (bytes) => resolve(bytes.toString("hex")) });
    tls.connect({ socket, secureContext, servername: "a.test" });
  });
}

async function draw() {
  return {
    hello: await hello(),
    ed25519: crypto.generateKeyPairSync("ed25519").privateKey.export({ format: "jwk" }).d,
    randomBytes: crypto.randomBytes(16).toString("hex"),
    getRandomValues: crypto.webcrypto.getRandomValues(Buffer.alloc(16)).toString("hex"),
    uncachedUUID: crypto.randomUUID({ disableEntropyCache: true }),
    randomUUID: crypto.randomUUID(),
    randomInt: crypto.randomInt(2 ** 47),
    "Math.random": Math.random(),
  };
}

(async () => {
  await draw();
  console.log("ready");
  while (!existsSync("/go")) await new Promise((resolve) => setTimeout(resolve, 300));
  console.log(JSON.stringify(await draw()));
})();
