import { Serial } from "../../host/async.ts";
import { frameRequest, readResponse } from "../../protocol/api.ts";
import { FrameReader, lendFreshBuffer } from "../../protocol/frames.ts";

export class ConnectionClosed extends Error {}

/** Sends any API at any version over one connection, simulated or real. Calls may overlap, as in a pipelining client. */
export class RawClient {
  #correlationId = 0;
  #sends = new Serial();
  #reads = new Serial();

  constructor(connection, clientId = "test") {
    this.connection = connection;
    this.clientId = clientId;
    this.frames = new FrameReader(connection, 2 ** 30, lendFreshBuffer);
  }

  static async connect(host, address, clientId?) {
    return new RawClient(await host.network.connect(address, 1000), clientId);
  }

  /** Fields that the request leaves out are sent as their defaults. */
  call(api, request, version = api.maxVersion) {
    const header = this.send(api, request, version);
    return this.#reads.run(async () => {
      const frame = await this.frames.read();
      if (!frame) throw new ConnectionClosed(`The connection closed before ${api.name} was answered`);
      return readResponse(frame.slice(), api, header);
    });
  }

  /** Expects no response. */
  send(api, request, version = api.maxVersion) {
    const header = { version, correlationId: ++this.#correlationId, clientId: this.clientId };
    this.sendBytes(...frameRequest(api, header, request));
    return header;
  }

  sendBytes(...parts) {
    return this.#sends.run(() => this.connection.send(parts)).catch(() => this.close());
  }

  /** Resolves with whether the broker closed the connection rather than send anything more. */
  isClosedByBroker() {
    return this.#reads.run(async () => await this.frames.read() === undefined);
  }

  close() {
    this.connection.close();
  }

  [Symbol.dispose]() {
    this.close();
  }
}
