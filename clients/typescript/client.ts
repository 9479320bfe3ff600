// Clients of snapvm's services. This file works in a browser too.
import { type Interceptor, createClient } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-web";

import { CommandService } from "./gen/snapvm/v1/command_pb.js";
import { DiskService } from "./gen/snapvm/v1/disk_pb.js";
import { SessionService } from "./gen/snapvm/v1/session_pb.js";

/** `url` is what `snapctl serve` prints, and `token` a secret from `snapctl token create`. */
export function connect(url: string, token: string) {
  const authorize: Interceptor = (next) => (request) => {
    request.header.set("Authorization", `Bearer ${token}`);
    return next(request);
  };
  const transport = createConnectTransport({ baseUrl: url, interceptors: [authorize] });
  return {
    sessions: createClient(SessionService, transport),
    commands: createClient(CommandService, transport),
    disks: createClient(DiskService, transport),
  };
}
