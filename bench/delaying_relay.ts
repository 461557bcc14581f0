import { connect, createServer, type Socket } from "node:net";

export interface Relay extends Disposable {
  /** What has gone towards the target so far. */
  readonly bytes: number;
}

/** A TCP relay on loopback that holds everything back for half of the round trip in each direction. */
export function startRelay(port: number, targetPort: number, roundTripMs: number): Relay {
  const sockets = new Set<Socket>();
  const pass = (from: Socket, to: Socket) => {
    sockets.add(from.setNoDelay());
    from.on("data", (chunk) => setTimeout(() => to.write(chunk), roundTripMs / 2));
    from.on("close", () => setTimeout(() => to.destroy(), roundTripMs / 2)).on("error", () => {});
  };
  const server = createServer((near) => {
    const far = connect(targetPort, "127.0.0.1");
    near.on("data", ({ length }) => relay.bytes += length);
    pass(near, far);
    pass(far, near);
  }).listen(port, "127.0.0.1");
  const relay = {
    bytes: 0,
    [Symbol.dispose]() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
  return relay;
}
