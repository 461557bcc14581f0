/** `deno task cluster`: three brokers on this machine, until Ctrl-C. */
import { Command, InvalidArgumentError } from "commander";
import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { httpPortFor } from "../broker/config/addresses.ts";
import { PEER_PORT_DISTANCE } from "../broker/config/cluster.ts";
import { table } from "../cli/table.ts";
import { ignoreDebuggerSignal } from "../host/deno/debugger.ts";
import { messageOf } from "../host/mod.ts";
import { RIVULET_FROM_SOURCE } from "./harness/brokers.ts";

const NODE_IDS = [1, 2, 3];
const HOST = "127.0.0.1";
const STOP_SIGNALS: readonly Deno.Signal[] = ["SIGINT", "SIGTERM", "SIGHUP"];

interface Node {
  readonly id: number;
  readonly pid: number | undefined;
  readonly command: readonly string[];
  /** Resolves with whether it came to serve, as opposed to ending first. */
  readonly isReady: Promise<boolean>;
  /** Resolves with how it ended. */
  readonly ended: Promise<string>;
  stop(): void;
}

const options = new Command("deno task cluster")
  .description("Run three brokers on this machine until Ctrl-C")
  .option("--port <n>", "the first of three Kafka ports", parsePort, 9092)
  .option("--data-dir <dir>", "where to keep the secret and each node's data", "data-cluster")
  .parse(Deno.args, { from: "user" })
  .opts<{ port: number; dataDir: string }>();

const root = resolve(options.dataDir);
const secretFile = join(root, "secret");
const portOf = (id: number) => options.port + id - 1;
const kafkaAddressOf = (id: number) => `${HOST}:${portOf(id)}`;

ignoreDebuggerSignal();
Deno.exit(await runCluster());

async function runCluster(): Promise<number> {
  let isStopping = false;
  const secret = keepSecret();
  const nodes: Node[] = [];
  const stopAll = () => {
    isStopping = true;
    for (const node of nodes) node.stop();
  };
  for (const signal of STOP_SIGNALS) Deno.addSignalListener(signal, stopAll);
  nodes.push(...NODE_IDS.map((id) => startNode(id, secret)));

  // The others would wait for ever for a node that cannot start.
  let hasFailed = false;
  await Promise.all(nodes.map(async ({ id, isReady }) => {
    if (await isReady || isStopping) return;
    hasFailed = true;
    console.error(`Cannot run the cluster: node ${id} did not start; its last line above says why`);
    stopAll();
  }));
  if (!isStopping) console.log(welcome(nodes));

  await Promise.all(nodes.map(async ({ id, ended, command }) => {
    const how = await ended;
    if (isStopping) return;
    const line = `RIVULET_CLUSTER_SECRET=$(cat ${shellWord(secretFile)}) ${command.map(shellWord).join(" ")}`;
    console.log(`\nNode ${id} has ended (${how}). To start it again, run this in another terminal:\n  ${line}\n`);
  }));
  return hasFailed || !isStopping ? 1 : 0;
}

/** Kept in a file, so that a node that is started by hand can be given it. */
function keepSecret(): string {
  try {
    Deno.mkdirSync(root, { recursive: true });
    if (!existsSync(secretFile)) {
      Deno.writeTextFileSync(secretFile, randomBytes(24).toString("base64"), { mode: 0o600 });
    }
    return Deno.readTextFileSync(secretFile);
  } catch (error) {
    console.error(`Cannot use ${root}: ${messageOf(error)}; pass a different --data-dir`);
    Deno.exit(1);
  }
}

function startNode(id: number, secret: string): Node {
  const peers = NODE_IDS.map((id) => `${HOST}:${portOf(id) + PEER_PORT_DISTANCE}`);
  const command = [
    ...RIVULET_FROM_SOURCE,
    "serve",
    ...["--data-dir", join(root, `node-${id}`), "--port", `${portOf(id)}`, "--set", `node.id=${id}`],
    ...["--cluster", "dev", "--expect", `${NODE_IDS.length}`, "--peers", peers.join()],
  ];
  const child = spawn(command[0], command.slice(1), {
    env: { ...Deno.env.toObject(), RIVULET_CLUSTER_SECRET: secret },
    stdio: ["ignore", "inherit", "pipe"],
  });
  const ready = Promise.withResolvers<boolean>();
  createInterface({ input: child.stderr }).on("line", (line) => {
    console.log("%s", `[node ${id}] ${line}`);
    if (line.includes(" is ready: ")) ready.resolve(true);
  });
  const ended = once(child, "close").then(([code, signal]) => signal ?? `exit code ${code}`);
  ended.then(() => ready.resolve(false));
  return { id, pid: child.pid, command, isReady: ready.promise, ended, stop: () => void child.kill("SIGTERM") };
}

function welcome(nodes: readonly Node[]): string {
  const httpUrlOf = (id: number) => `http://${HOST}:${httpPortFor({ host: HOST, port: portOf(id) })}`;
  const rows = nodes.map(({ id, pid }) => [id, pid!, kafkaAddressOf(id), httpUrlOf(id)]);
  const servers = NODE_IDS.map(kafkaAddressOf).join();
  return [
    "",
    `The cluster is ready, with its data in ${root}`,
    "",
    ...table([["NODE", "PID", "KAFKA", "HTTP"], ...rows]),
    "",
    `Connect with   bootstrap.servers=${servers}`,
    `Look at it     deno run -A main.ts cluster status --bootstrap-server ${servers}`,
    `Lose a node    kill -9 ${nodes[0].pid}`,
    "Stop them all  Ctrl-C",
    "",
  ].join("\n");
}

function parsePort(text: string): number {
  if (/^\d+$/.test(text) && Number(text) >= 2048 && Number(text) <= 65_000) return Number(text);
  throw new InvalidArgumentError("Give a port from 2048 to 65000, which leaves room for the HTTP and peer ports.");
}

function shellWord(word: string): string {
  return /^[\w/.,:=-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}
