import { Command } from "commander";
import { onStopSignal } from "./interrupt.ts";
import { repeated, synonym } from "./options.ts";
import type { ServeOptions } from "./run_broker.ts";

const EXAMPLES = `
A flag beats a RIVULET_* variable, which beats the file. Every setting has a
variable: num.partitions is RIVULET_NUM_PARTITIONS. See docs/configuration.md.

Examples:
  rivulet serve
  rivulet serve config/server.properties
  rivulet serve config/server.properties --check
  rivulet serve --data-dir /var/lib/rivulet --set log.retention.hours=24
  RIVULET_ADMIN_PASSWORD=... rivulet serve --host 0.0.0.0
  rivulet serve --host 0.0.0.0 --allow-anonymous --cluster shop-12 --expect 3`;

export function serveCommand(): Command {
  return synonym(new Command("serve"), "--override <key=value>", "set")
    .description("Run a broker until it is stopped with Ctrl-C or SIGTERM")
    .argument("[server.properties]", "a file of settings, such as Kafka's own")
    .option("--data-dir <dir>", "where to keep all data (default: ./data)")
    .option("--host <address>", "where to listen (default: 127.0.0.1)")
    .option("--allow-anonymous", "let anyone who can reach --host read, write and delete everything")
    .option("--port <n>", "the Kafka port, or 0 for any free one (default: 9092)")
    .option("--http-port <n>", "the HTTP port (default: 1010 below the Kafka port)")
    .option("--cluster <name>", "be a node of this cluster; needs RIVULET_CLUSTER_SECRET")
    .option("--expect <n>", "found the cluster once this many new nodes have met: more than half of the boxes")
    .option("--peers <host:port,...>", "the peer ports of other nodes, in place of mDNS")
    .option("--peer-port <n>", "the port for the other nodes (default: 100 above the Kafka port)")
    .option("--witness", "keep the metadata and vote, but hold no partitions")
    .option("--set <key=value>", "any setting; may be repeated", repeated)
    .option("--check", "test the configuration and exit, without starting or changing anything")
    .addHelpText("after", EXAMPLES)
    .action(serve);
}

async function serve(path: string | undefined, options: ServeOptions): Promise<void> {
  // The listeners stay, so that a second signal cannot cut the stop short: `deno task` passes on the Ctrl-C that both got.
  const signalled = new Promise<Deno.Signal>(onStopSignal);
  // Loaded only now, so that signals are handled while it loads and other commands do not wait for it.
  const { runBroker } = await import("./run_broker.ts");
  await runBroker(path, options, signalled);
}
