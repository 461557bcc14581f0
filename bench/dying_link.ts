import { connect, createServer, type Socket } from "node:net";

/** Where a Kafka request has its API's key: after its length. */
const API_KEY_AT = 4;

export interface DyingLink extends Disposable {
  readonly isDead: boolean;
  /** From the next request of this API on, nothing passes, and no connection is closed. */
  dieAt(apiKey: number): void;
}

/** A TCP relay on loopback, for a client whose requests are small and not encrypted. */
export function startDyingLink(port: number, targetPort: number): DyingLink {
  const sockets = new Set<Socket>();
  let fatalKey: number | undefined;
  const pass = (from: Socket, to: Socket) => {
    sockets.add(from.setNoDelay());
    from.on("data", (chunk) => link.isDead || to.write(chunk));
    from.on("close", () => link.isDead || to.destroy()).on("error", () => {});
  };
  const server = createServer((near) => {
    const far = connect(targetPort, "127.0.0.1");
    near.on("data", (chunk) => {
      link.isDead ||= chunk.length > API_KEY_AT + 1 && chunk[API_KEY_AT] === 0 && chunk[API_KEY_AT + 1] === fatalKey;
    });
    pass(near, far);
    pass(far, near);
  }).listen(port, "127.0.0.1");
  const link = {
    isDead: false,
    dieAt: (apiKey: number) => void (fatalKey = apiKey),
    [Symbol.dispose]() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
  return link;
}
