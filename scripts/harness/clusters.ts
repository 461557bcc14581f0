import { randomUUID } from "node:crypto";
import { join } from "node:path";
import type { ClusterStatus } from "../../broker/status/cluster_status.ts";
import {
  type BrokerProcess,
  type KafkaOptions,
  type RivuletOptions,
  type RivuletProcess,
  startKafka,
  startRivulet,
} from "./brokers.ts";
import type { CommandResult } from "./command.ts";
import { freePort } from "./ports.ts";
import { temporaryDirectory } from "./temporary.ts";

const NODES = 3;

/** Disposing of it kills every node, and removes their data. */
export interface Cluster<Node extends ClusterNode = ClusterNode> extends AsyncDisposable {
  /** Every node's `host:port`, with commas between. */
  bootstrapServers: string;
  /** In order of node id. */
  nodes: Node[];
}

/** The same for every node. */
export type ClusterOptions<Options> = Omit<Options, "dataDir" | "port" | "httpPort">;

/** What may differ for one start of a node. Its `env` is added to the cluster's. */
type Restart = Pick<RivuletOptions, "command" | "env">;

/** Stands for a node across restarts: `pid` and the signals are those of its latest process. */
export class ClusterNode<Broker extends BrokerProcess = BrokerProcess> implements BrokerProcess {
  #earlierOutput = "";

  constructor(
    readonly nodeId: number,
    /** Its peer port, or Kafka's controller listener, as `host:port`. */
    readonly peerAddress: string,
    protected broker: Broker,
    private readonly start: (changes: Restart) => Promise<Broker>,
  ) {}

  get pid(): number {
    return this.broker.pid;
  }

  get bootstrapServers(): string {
    return this.broker.bootstrapServers;
  }

  get dataDir(): string {
    return this.broker.dataDir;
  }

  /** What all of its processes have printed. */
  output(): string {
    return this.#earlierOutput + this.broker.output();
  }

  signal(signal: Deno.Signal): void {
    this.broker.signal(signal);
  }

  stop(): Promise<CommandResult> {
    return this.broker.stop();
  }

  kill(): Promise<CommandResult> {
    return this.broker.kill();
  }

  /**
   * Stops it if it still runs, starts it on the same ports and directory, and waits for its ready line. That needs a
   * majority, so restart the nodes of a stopped cluster together.
   */
  async restart(changes: Restart = {}): Promise<void> {
    await this.stop();
    await this.broker[Symbol.asyncDispose]();
    const restarted = await this.start(changes);
    this.#earlierOutput = this.output();
    this.broker = restarted;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.broker[Symbol.asyncDispose]();
  }
}

export class RivuletNode extends ClusterNode<RivuletProcess> {
  get httpUrl(): string {
    return this.broker.httpUrl;
  }

  /** The cluster as this node sees it. */
  status(): Promise<ClusterStatus> {
    return statusOf(this.broker);
  }
}

/** Starts three Rivulet nodes on loopback, and waits until all serve. */
export async function startRivuletCluster(options: ClusterOptions<RivuletOptions> = {}): Promise<Cluster<RivuletNode>> {
  const peerPorts = Array.from({ length: NODES }, freePort);
  const peers = peerPorts.map(onLoopback);
  const env = { RIVULET_CLUSTER_SECRET: randomUUID(), ...options.env };
  const args = ["--cluster", "harness", "--expect", `${NODES}`, "--peers", peers.join(), ...options.args ?? []];

  return await startCluster(async (index, dataDir) => {
    const places = { dataDir, port: freePort(), httpPort: freePort() };
    const start = (changes: Restart = {}) =>
      startRivulet({
        ...options,
        ...changes,
        ...places,
        env: { ...env, ...changes.env },
        args: [...args, `--peer-port=${peerPorts[index]}`],
      });
    await using cleanup = new AsyncDisposableStack();
    const broker = cleanup.use(await start());
    const { nodeId } = await statusOf(broker);
    cleanup.move();
    return new RivuletNode(nodeId!, peers[index], broker, start);
  });
}

/** Starts three Apache Kafka nodes on loopback, each both broker and controller, and waits until all serve. */
export async function startKafkaCluster(options: ClusterOptions<KafkaOptions> = {}): Promise<Cluster> {
  const controllers = Array.from({ length: NODES }, freePort).map(onLoopback);

  return await startCluster(async (index, dataDir) => {
    const nodeId = index + 1;
    const port = freePort();
    const properties = {
      "node.id": nodeId,
      "listeners": `PLAINTEXT://${onLoopback(port)},CONTROLLER://${controllers[index]}`,
      "controller.quorum.voters": controllers.map((address, index) => `${index + 1}@${address}`).join(),
      // What Rivulet chooses by itself on three nodes.
      "default.replication.factor": 3,
      "min.insync.replicas": 2,
      "offsets.topic.replication.factor": 3,
      "transaction.state.log.replication.factor": 3,
      "transaction.state.log.min.isr": 2,
      "share.coordinator.state.topic.replication.factor": 3,
      "share.coordinator.state.topic.min.isr": 2,
      ...options.properties,
    };
    const start = () => startKafka({ ...options, dataDir, port, properties });
    return new ClusterNode(nodeId, controllers[index], await start(), start);
  });
}

/** No node is ready before it has met the others, so all start at once. */
async function startCluster<Node extends ClusterNode>(
  startNode: (index: number, dataDir: string) => Promise<Node>,
): Promise<Cluster<Node>> {
  await using cleanup = new AsyncDisposableStack();
  const root = await temporaryDirectory(cleanup);
  const starts = Array.from(
    { length: NODES },
    async (_, index) => cleanup.use(await startNode(index, join(root, `node-${index}`))),
  );
  // The node that fails first has the cause, but the others must be cleaned up too.
  const nodes = await Promise.all(starts).finally(() => Promise.allSettled(starts));
  nodes.sort((a, b) => a.nodeId - b.nodeId);

  const owned = cleanup.move();
  const bootstrapServers = nodes.map((node) => node.bootstrapServers).join();
  return { bootstrapServers, nodes, [Symbol.asyncDispose]: () => owned.disposeAsync() };
}

async function statusOf({ httpUrl }: RivuletProcess): Promise<ClusterStatus> {
  const response = await fetch(new URL("/cluster", httpUrl));
  if (!response.ok) throw new Error(`GET ${response.url} answered ${response.status}: ${await response.text()}`);
  return response.json();
}

function onLoopback(port: number): string {
  return `127.0.0.1:${port}`;
}
