/** Short rounds of many kinds of work, to find what the shapes of `requests` would miss. */
import { join } from "node:path";
import { Codec } from "../../protocol/compression/mod.ts";
import { run } from "../../scripts/harness/command.ts";
import { freePort } from "../../scripts/harness/ports.ts";
import { temporaryDirectory } from "../../scripts/harness/temporary.ts";
import { compacting } from "../background_loads.ts";
import { consumingOverTls, producingOverTls, transacting } from "../franz_loads.ts";
import type { Load } from "../load.ts";
import { fetching, producing } from "../replay/loads.ts";
import { inSteps, type Start, type Step } from "../steps.ts";

const SECONDS = 0.6;
const SELF_SIGN = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=IP:127.0.0.1";

const start: Start = async (contender, cleanup) => {
  const keystore = join(await temporaryDirectory(cleanup), "broker.pem");
  const { stdout: certificate } = await run([...SELF_SIGN.split(" "), "-keyout", keystore]);
  await Deno.writeTextFile(keystore, certificate, { append: true });
  const tlsTarget = { bootstrapServers: `127.0.0.1:${freePort()}`, authority: certificate };
  // Otherwise compaction would begin up to 15 s late.
  const properties = { "log.cleaner.backoff.ms": 50 };
  const target = cleanup.use(await contender.startWithTls(tlsTarget.bootstrapServers, keystore, { properties }));
  return { target, brokers: [target], tlsTarget };
};

function step(name: string, load: Load, warmUpSeconds = SECONDS): Step {
  return { name, load, seconds: SECONDS, warmUpSeconds };
}

export const survey = inSteps(
  "survey",
  "other sizes and counts, each codec, TLS, transactions, cold reads and compaction, on one node",
  start,
  [
    // The first warm-up is also that of the JVM.
    step("1,000 connections, one record a request", producing({ partitions: 10, connections: 1000, inFlight: 1 }), 10),
    step(
      "10 connections, 1 KB a request",
      producing({ partitions: 10, connections: 10, batchBytes: 1000, inFlight: 5 }),
    ),
    step("One record for each of 500 partitions", producing({ partitions: 500, inFlight: 5 }), 2),
    step("16 KB of 10-byte records", producing({ partitions: 1, batchBytes: 16_000, valueBytes: 10, inFlight: 5 })),
    step("One record of 200 KB", producing({ partitions: 1, valueBytes: 200_000, inFlight: 5 })),
    ...(["Gzip", "Snappy", "Lz4", "Zstd"] as const).map((codec) =>
      step(
        `16 KB in ${codec.toLowerCase()} for each of six partitions`,
        producing({ partitions: 6, batchBytes: 16_000, codec: Codec[codec], inFlight: 5 }),
        2,
      )
    ),
    step("Fetching batches of one record", fetching(0, { logBytes: 16 << 20 }), 2),
    step("Cold reads of 16 KB batches", fetching(16_000, { isCold: true })),
    step("Cold reads of batches of one record", fetching(0, { logBytes: 16 << 20, isCold: true })),
    step("TLS, producing 4 KB batches", producingOverTls({ hasSmallRequests: true }), 5),
    step("TLS, producing 1 MB batches", producingOverTls(), 2),
    step("TLS, consuming", consumingOverTls),
    step("Transactions of 20 producers", transacting(20), 10),
    step("Transactions of one producer", transacting(1)),
    step("Compaction", compacting),
  ],
);
