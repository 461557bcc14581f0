import { join } from "node:path";
import { httpPortFor } from "../../broker/config/addresses.ts";
import { PEER_PORT_DISTANCE } from "../../broker/config/cluster.ts";
import { PROJECT_ROOT } from "../../scripts/harness/cache.ts";
import { isFree, Process, reservePorts } from "../../scripts/harness/processes.ts";

/** Three Kafka ports in a row, each with the HTTP and peer ports that follow from it, and all nine free. */
export function freeClusterPorts() {
  const httpDistance = 9092 - httpPortFor({ port: 9092 });
  while (true) {
    const first = reservePorts(httpDistance + PEER_PORT_DISTANCE + 3) + httpDistance;
    const nodes = [first, first + 1, first + 2]
      .map((port) => ({ port, httpPort: httpPortFor({ port }), peerPort: port + PEER_PORT_DISTANCE }));
    if (nodes.flatMap(Object.values).every(isFree)) return nodes;
  }
}

/** The script behind `deno task cluster`. Disposing of it stops it in good order, or its brokers would be left running. */
export class DevCluster extends Process {
  constructor(root, ports = freeClusterPorts()) {
    const script = join(PROJECT_ROOT, "scripts/dev_cluster.ts");
    super([Deno.execPath(), "run", "-A", "--quiet", script, "--port", `${ports[0].port}`, "--data-dir", root]);
    this.root = root;
  }

  /** Returns the nodes, as the script has printed them. */
  async ready() {
    await this.until("its welcome", () => this.stdout.includes("Stop them all"));
    return Array.from(this.stdout.matchAll(/^(\d) +(\d+) +(\S+) +(http\S+)$/gm), ([, id, pid, kafka, httpUrl]) => ({
      id: Number(id),
      pid: Number(pid),
      kafka,
      httpUrl,
      dataDir: join(this.root, `node-${id}`),
    }));
  }

  async [Symbol.asyncDispose]() {
    this.signal("SIGTERM");
    await this.wait();
  }
}
