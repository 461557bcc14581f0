/** TCP between simulated machines: ordered and lossless, but it can be slow, cut in one direction, or reset. */
import { allocate } from "./bytes.ts";
import { errnoError } from "./drive.ts";

const RETRANSMIT_MS = 200;

export class Lan {
  /** The least and the most that a packet takes. */
  latencyMs = [0.05, 0.5];
  /** If set, is shown every packet, as somebody who watches the LAN is. */
  tap;
  hasNameserver = true;
  /** Each is `{ from, to, extraMs }`, or without `extraMs` if it drops packets. */
  #troubles = [];
  #nextPort = 40000;

  constructor(world) {
    this.world = world;
  }

  /** Drops what `from` sends to `to`. Like `isolate` and `slow`, it returns a function that ends this trouble alone. */
  block(from, to) {
    return this.#add([{ from, to }]);
  }

  isolate(machine, others = this.world.machines) {
    const strangers = others.filter((other) => other !== machine);
    return this.#add(strangers.flatMap((other) => [{ from: machine, to: other }, { from: other, to: machine }]));
  }

  /** Adds up to this much to every packet from one machine to another. */
  slow(from, to, extraMs) {
    return this.#add([{ from, to, extraMs }]);
  }

  heal() {
    this.#troubles = [];
  }

  carries(from, to) {
    return from.hasPower && to.hasPower &&
      !this.#troubles.some((trouble) => trouble.from === from && trouble.to === to && trouble.extraMs === undefined);
  }

  delayMs(from?, to?) {
    let [least, most] = this.latencyMs;
    for (const trouble of this.#troubles) if (trouble.from === from && trouble.to === to) most += trouble.extraMs ?? 0;
    return this.world.random.between(least, most);
  }

  freePort() {
    return this.#nextPort++;
  }

  #add(troubles) {
    this.#troubles.push(...troubles);
    return () => void (this.#troubles = this.#troubles.filter((trouble) => !troubles.includes(trouble)));
  }
}

/** One process's view of the LAN, behind the host's `Network` interface. */
export class SimulatedNetwork {
  sockets = new Set();
  #unresolved = new Set();

  constructor(process, lan) {
    this.process = process;
    this.lan = lan;
  }

  listen(address, accept) {
    return this.#bind(address, { accept });
  }

  serveHttp(address, respond) {
    return this.#bind(address, { respond: (request, from = { host: "10.0.0.1", port: 1 }) => respond(request, from) });
  }

  /** TLS is not simulated: clients of an encrypted listener speak plainly. */
  tlsServer() {
    return {
      validity: { fromMs: -Infinity, untilMs: Infinity },
      renew() {},
      accept: (plain) => Promise.resolve(plain),
    };
  }

  unresolvedNames() {
    return Array.from(this.#unresolved, (name) => ({ name, reason: "EAI_AGAIN", lastAddresses: [] }));
  }

  /** A machine's name is that of the machine with ".test" after it. */
  #resolve(name) {
    const machine = this.lan.world.machines.find((machine) => `${machine.name}.test` === name);
    if (!machine || !this.lan.hasNameserver) {
      this.#unresolved.add(name);
      throw errnoError("EAI_AGAIN", name);
    }
    this.#unresolved.delete(name);
    return machine.ip;
  }

  async connect({ host, port }, timeoutMs) {
    const { lan, process } = this;
    if (host.endsWith(".test")) host = this.#resolve(host);
    const from = process.machine;
    for (const deadlineMs = lan.world.nowMs + timeoutMs; lan.world.nowMs < deadlineMs;) {
      await process.sleep(2 * lan.delayMs());
      const to = host === "127.0.0.1" ? from : lan.world.machines.find(({ ip }) => ip === host);
      if (!to || !lan.carries(from, to) || !lan.carries(to, from)) {
        await process.sleep(Math.min(5 * RETRANSMIT_MS, deadlineMs - lan.world.nowMs));
        continue;
      }
      const listener = to.listeners.get(port);
      if (!listener?.accept || ![host, "0.0.0.0"].includes(listener.host)) {
        throw errnoError("ECONNREFUSED", `${host}:${port}`);
      }
      const address = { host: host === "127.0.0.1" ? host : from.ip, port: lan.freePort() };
      const near = new Socket(process, address, { host, port });
      const far = new Socket(listener.process, { host, port }, address);
      [near.peer, far.peer] = [far, near];
      listener.process.after(0, () => listener.accept(far));
      return near;
    }
    throw errnoError("ETIMEDOUT", `${host}:${port}`);
  }

  /** Stands in for mDNS: whoever announces the same name, and can be heard, is found within a second or two. */
  discover(cluster, { port }, onFound) {
    const { lan, process } = this;
    const { machine } = process;
    const listen = () => {
      for (const other of lan.world.machines.filter((other) => lan.carries(other, machine))) {
        for (const { announcement } of other.processes) {
          if (announcement?.cluster === cluster) onFound({ host: other.ip, port: announcement.port });
        }
      }
      timer = process.after(lan.world.random.between(500, 2000), listen);
    };
    let timer = process.after(lan.delayMs(), listen);
    process.announcement = { cluster, port };
    return {
      [Symbol.dispose]() {
        process.announcement = undefined;
        timer[Symbol.dispose]();
      },
    };
  }

  #bind({ host, port }, service) {
    const { listeners } = this.process.machine;
    port ||= this.lan.freePort();
    if (listeners.has(port)) throw errnoError("EADDRINUSE", `port ${port}`);
    listeners.set(port, { ...service, host, process: this.process });
    return { address: { host, port }, [Symbol.asyncDispose]: () => Promise.resolve(void listeners.delete(port)) };
  }
}

const END = Symbol("end");

class Socket {
  peer;
  #outgoing = [];
  #incoming = [];
  #isClosed = false;
  #wakeReader;
  #stalledUntilMs = 0;

  constructor(process, localAddress, remoteAddress) {
    this.process = process;
    this.localAddress = localAddress;
    this.remoteAddress = remoteAddress;
    process.host.network.sockets.add(this);
  }

  async read(into) {
    while (!this.#isClosed && this.#incoming.length === 0) await new Promise((resolve) => this.#wakeReader = resolve);
    if (this.#isClosed || this.#incoming[0] === END) return 0;
    const { random } = this.process.machine.world;
    const bytes = this.#incoming[0].subarray(0, random.chance(0.02) ? random.integer(1, into.length) : into.length);
    into.set(bytes);
    if (bytes.length === this.#incoming[0].length) this.#incoming.shift();
    else this.#incoming[0] = this.#incoming[0].subarray(bytes.length);
    return bytes.length;
  }

  async send(parts) {
    const packet = allocate(parts.reduce((sum, part) => sum + part.length, 0));
    let position = 0;
    for (const part of parts) {
      if (part instanceof Uint8Array) packet.set(part, position);
      else await part.read(packet.subarray(position, position + part.length), 0);
      position += part.length;
    }
    if (this.#isClosed || this.#incoming.includes(END)) throw errnoError("EPIPE", "the connection has ended");
    this.process.machine.world.lan.tap?.(packet, this);
    if (packet.length > 0) this.#transmit(packet);
  }

  /** Holds up what this end sends, as a run of lost packets does to one connection and not to its neighbours. */
  stall(delayMs) {
    this.#stalledUntilMs = this.process.machine.world.nowMs + delayMs;
  }

  close({ silently } = {}) {
    if (this.#isClosed) return;
    this.#isClosed = true;
    this.process.host.network.sockets.delete(this);
    if (silently) this.#outgoing = [];
    else this.#transmit(END);
    this.#wake();
  }

  #transmit(packet) {
    const { world } = this.process.machine;
    if (this.#outgoing.push(packet) === 1) {
      world.scheduler.after(world.lan.delayMs(this.process.machine, this.peer.process.machine), () => this.#deliver());
    }
  }

  #deliver() {
    const { peer, process: { machine } } = this;
    const { lan, scheduler } = machine.world;
    const isAddressed = (socket) => [socket.process.machine.ip, "127.0.0.1"].includes(socket.localAddress.host);
    if (this.#outgoing.length === 0 || (this.#isClosed && peer.#isClosed)) return;
    const isStalled = scheduler.nowMs < this.#stalledUntilMs;
    if (isStalled || !lan.carries(machine, peer.process.machine) || !isAddressed(this) || !isAddressed(peer)) {
      return scheduler.after(RETRANSMIT_MS, () => this.#deliver());
    }
    const packets = this.#outgoing.splice(0);
    // A machine that does not know the connection answers with a reset.
    if (peer.#isClosed) return peer.#transmit(END);
    peer.#incoming.push(...packets);
    peer.#wake();
  }

  #wake() {
    const wake = this.#wakeReader;
    this.#wakeReader = undefined;
    if (wake) this.process.soon(wake);
  }
}
