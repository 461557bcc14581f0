import { Broker } from "../../broker/broker.ts";
import { loadConfig } from "../../broker/config/mod.ts";
import { World } from "../sim/world.ts";
import { Client } from "./client.ts";

/**
 * The real broker on a simulated machine, with its data in /data, and a client that is connected to it.
 *
 *     using sim = await simulateBroker({ settings: { "num.partitions": 2 } });
 *     await sim.client.call(heartbeatApi, { groupId: "billing" }, 4);
 *     await sim.cutPowerAndRestart();
 *     await sim.sleep(60_000); // Virtual time.
 */
export async function simulateBroker({ seed = 1, settings = {}, prepare = (_machine) => {} } = {}) {
  const sim = new SimulatedBroker(new World({ seed }), settings);
  await prepare(sim.machine);
  await sim.start();
  return sim;
}

class SimulatedBroker {
  constructor(world, settings) {
    this.world = world;
    this.settings = settings;
    this.machine = world.addMachine("broker");
    this.clientHost = world.addMachine("client").spawn().host;
  }

  get drive() {
    return this.machine.drive;
  }

  /** Starts a process, and replaces `client` with one that is connected to it. */
  async start(changedSettings = {}) {
    Object.assign(this.settings, changedSettings);
    const set = Object.fromEntries(Object.entries(this.settings).map(([key, value]) => [key, String(value)]));
    const { config } = loadConfig({
      set,
      flags: { dataDir: set["log.dirs"] ? undefined : "/data", host: "0.0.0.0", allowAnonymous: true },
    });
    this.process = this.machine.spawn();
    this.broker = await Broker.start(config, this.process.host);
    await Promise.race([this.broker.ready, this.broker.stopped]);
    this.client = await this.connect();
  }

  /** Another connection, as each member of a group needs. */
  connect(clientId?, listenerIndex = 0) {
    return Client.connect(
      this.clientHost,
      { host: this.machine.ip, port: this.broker.kafkaAddresses[listenerIndex].port },
      clientId,
    );
  }

  sleep(delayMs) {
    return this.world.sleep(delayMs);
  }

  /** The lines of the broker's log that match. */
  logged(pattern) {
    return this.world.lines.filter((line) => pattern.test(line));
  }

  async restart(changedSettings?) {
    await this.broker.stop();
    await this.start(changedSettings);
  }

  async killAndRestart() {
    await this.sleep(0);
    this.process.kill();
    await this.start();
  }

  async cutPowerAndRestart() {
    await this.sleep(0);
    this.machine.cutPower();
    await this.start();
  }

  [Symbol.dispose]() {
    this.world[Symbol.dispose]();
  }
}
