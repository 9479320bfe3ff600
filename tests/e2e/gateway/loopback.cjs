// Loaded before each test's JavaScript. It ends the process at any attempt to reach a host other than
// this one, before a packet is sent, and resolves *.localhost as browsers do.
const dns = require("node:dns");
const net = require("node:net");

const isLocal = (host) => /^(127\.0\.0\.1|::1|(.*\.)?localhost)$/.test(host);

function check(host) {
  if (isLocal(host)) return;
  console.error(`refused to reach ${host}, which is not loopback`);
  process.exit(99);
}

const connect = net.Socket.prototype.connect;
net.Socket.prototype.connect = function (...args) {
  const [options] = Array.isArray(args[0]) ? args[0] : net._normalizeArgs(args);
  if (!options.path) check(options.host ?? "localhost");
  return connect.apply(this, args);
};

const lookup = dns.lookup;
dns.lookup = (host, ...rest) => {
  check(host);
  return lookup(net.isIP(host) ? host : "127.0.0.1", ...rest);
};
