import { Broker } from "../../broker/broker.ts";
import { loadConfig } from "../../broker/config/mod.ts";
import { denoHost } from "../../host/deno/mod.ts";
import { silentLogger, temporaryDirectory } from "./real.ts";

/** A real broker in this process that has lost three records, and loses three more at each `lose`. */
export async function brokerWithLoss() {
  await using parts = new AsyncDisposableStack();
  const { config } = loadConfig({ flags: { dataDir: parts.use(temporaryDirectory()).path, port: 0, httpPort: 0 } });
  const broker = parts.adopt(await Broker.start(config, parts.use(denoHost(silentLogger))), (it) => it.stop());
  await broker.ready;
  const summary = "Offsets 0 to 2 of orders-0 were damaged";
  const lose = () =>
    broker.services.problems.reportLoss({ kind: "damaged-records", topic: "orders", records: 3, summary });
  await lose();
  const owned = parts.move();
  return { httpUrl: broker.httpUrl, lose, [Symbol.asyncDispose]: () => owned.disposeAsync() };
}
