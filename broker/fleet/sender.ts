/**
 * Every node runs this from the moment that its ports are open, and writes the site's heartbeat unless another node has just
 * done so. That takes no controller, so a site that has lost its majority says so while any node can reach the centre.
 */
import { sleep } from "../../host/async.ts";
import { logBug } from "../../host/log_bug.ts";
import { type Host, messageOf, StartupError } from "../../host/mod.ts";
import type { BrokerConnection } from "../../protocol/client/broker_connection.ts";
import { Client } from "../../protocol/client/client.ts";
import { isRetriable, KafkaError } from "../../protocol/errors.ts";
import type { HeartbeatMeter } from "../base/heartbeat_meter.ts";
import type { BrokerConfig } from "../config/mod.ts";
import { clusterStatus, type NodeParts } from "../status/cluster_status.ts";
import { askEveryNode } from "../status/vitals.ts";
import { clientOptionsOf } from "../uplink/client_options.ts";
import { openRemoteTopic, withNameSetting } from "../uplink/remote_topics.ts";
import { describeSite } from "./describe_site.ts";
import { formatKey, type Heartbeat } from "./heartbeat.ts";
import { TOPIC_TEMPLATE, writeRecords } from "./topic.ts";

/** In intervals. A node that stands by looks once in each, and so takes over before the site counts as silent. */
const TAKE_OVER_AFTER = 1.5;

interface SenderContext {
  readonly host: Host;
  readonly config: BrokerConfig;
  readonly meter: HeartbeatMeter;
  readonly now: () => NodeParts;
}

export class HeartbeatSender {
  #client?: Client;
  #leader?: BrokerConnection;
  #first?: { readonly key: string; readonly atMs: number };

  constructor(private readonly context: SenderContext, private readonly stopping: AbortSignal) {
    stopping.addEventListener("abort", () => this.#hangUp());
  }

  /** A start that ends within one interval is not reported as a problem. */
  async run(started: AbortSignal): Promise<void> {
    const { host: { clock, logger }, config: { settings } } = this.context;
    const intervalMs = settings["uplink.heartbeat.interval.ms"];
    await sleep(clock, intervalMs, started);
    while (!this.stopping.aborted) {
      await Promise.all([
        sleep(clock, intervalMs, this.stopping),
        this.#beat(intervalMs).catch((error) => {
          if (this.stopping.aborted) return;
          if (error instanceof KafkaError || error instanceof StartupError) this.#noteFailure(error);
          else logBug(logger, "Writing the heartbeat", error);
        }),
      ]);
    }
  }

  async #beat(intervalMs: number): Promise<void> {
    const { host: { clock }, config: { settings }, meter, now } = this.context;
    const parts = now();
    const reports = parts.services ? await askEveryNode(parts.services) : [];
    const status = await clusterStatus(parts, reports);
    const { nodeId, ageMs } = status.heartbeat ?? {};
    if (nodeId !== status.nodeId && (ageMs ?? Infinity) < TAKE_OVER_AFTER * intervalMs) return this.#hangUp();

    const key = formatKey({ name: settings["site.name"]!, id: parts.membership?.siteId ?? null });
    const site = await describeSite(status, reports, parts.services);
    const first = this.#first?.key === key ? this.#first : undefined;
    await this.#write(key, () => ({
      ...site,
      intervalMs,
      reportingMs: first ? Math.round(clock.monotonicMs() - first.atMs) : 0,
    }));
    this.#first = first ?? { key, atMs: clock.monotonicMs() };
    meter.noteDelivery();
  }

  /** The connection stays open, since a login costs many heartbeats' bytes. A router may forget it meanwhile. */
  async #write(key: string, heartbeat: () => Heartbeat): Promise<void> {
    const { host: { logger }, config: { settings } } = this.context;
    const topic = settings["uplink.heartbeat.topic"];
    const isReused = this.#leader !== undefined;
    try {
      this.#leader ??=
        (await openRemoteTopic(await this.#connect(), logger, topic, TOPIC_TEMPLATE, () => [0])).leaders[0];
      await writeRecords(this.#leader, topic, [{ key, value: JSON.stringify(heartbeat()) }]);
    } catch (error) {
      this.#leader = undefined;
      if (isRetriable(error)) this.#hangUp();
      if (!isReused || !(error instanceof KafkaError)) throw withNameSetting(error, "uplink.heartbeat.topic");
      await this.#write(key, heartbeat);
    }
  }

  async #connect(): Promise<Client> {
    if (this.#client) return this.#client;
    const options = await clientOptionsOf(this.context);
    this.stopping.throwIfAborted();
    return this.#client = new Client(this.context.host, options);
  }

  #hangUp(): void {
    this.#client?.[Symbol.dispose]();
    this.#client = this.#leader = undefined;
  }

  /** It is no problem of the site, which forwards all the same. The uplink already tells of a link that is down. */
  #noteFailure(error: Error): void {
    const { host: { logger }, config: { settings }, meter } = this.context;
    const message = `Cannot write to ${settings["uplink.heartbeat.topic"]} at the remote: ${messageOf(error)}`;
    if (!isRetriable(error) && message !== meter.report.error) {
      logger.info(`${message}; only rivulet fleet status needs that`);
    }
    meter.noteFailure(message);
  }
}
