/**
 * What support needs to know of a cluster. Each node tells of itself over the links between peers, which need neither a
 * controller nor a majority. Nothing here reads a record, and a secret setting shows only whether it is set.
 */
import type { Clock } from "../../host/mod.ts";
import { FORMAT_VERSION } from "../../storage/data_directory.ts";
import { RELEASE } from "../base/release.ts";
import * as is from "../base/shape.ts";
import type { BrokerConfig } from "../config/mod.ts";
import { SETTINGS } from "../config/settings.ts";
import { formatValue } from "../config/values.ts";
import { brokerLayers, ConfigSource } from "../metadata/config_layers.ts";
import { Image } from "../metadata/image.ts";
import { PROTOCOL } from "../peers/handshake.ts";
import { method } from "../peers/link.ts";
import type { Peers } from "../peers/peers.ts";
import { callPeer } from "../peers/relay.ts";
import { clusterStatus, type NodeParts } from "./cluster_status.ts";
import { unlessSlow } from "./vitals.ts";

/** A node's own status and metrics each wait a second for a silent peer. */
const ANSWER_TIMEOUT_MS = 8000;

/** What there is of a node even while it waits for its disk or its cluster. */
export interface Reportable {
  readonly clock: Clock;
  parts(): NodeParts;
  metrics(): Promise<string>;
}

const SettingValues = is.record(is.nullable(is.string));
type SettingValues = is.Infer<typeof SettingValues>;

const SelfReport = is.object({
  /** Null before the node has first joined. */
  nodeId: is.nullable(is.integer),
  /** Tells the nodes apart that have no id yet. Null while the node waits for its disk. */
  incarnation: is.nullable(is.string),
  wallMs: is.number,
  versions: is.object({ release: is.string, peerProtocol: is.integer, cluster: is.integer, dataFormat: is.integer }),
  /** The cluster as this node sees it. Other nodes only pass it on. */
  status: is.object({}),
  settings: is.object({ given: SettingValues, defaults: SettingValues }),
  /** The lines of `/metrics`, without their comments. */
  metrics: is.array(is.string),
});
export type SelfReport = is.Infer<typeof SelfReport>;

export interface ClusterReport {
  /** The node that was asked comes first. */
  readonly nodes: readonly SelfReport[];
  readonly missing: readonly { readonly nodeId: number | null; readonly reason: string }[];
}

/** Open, so that the nodes of a cluster which fails to form are reported too. */
const reportMethod = method("report", is.nothing, SelfReport, { isOpen: true });

export function serveReportToPeers(peers: Peers, node: Reportable): void {
  peers.handle(reportMethod, () => selfReport(node));
}

export async function clusterReport(node: Reportable): Promise<ClusterReport> {
  const { membership } = node.parts();
  if (!membership) return { nodes: [await selfReport(node)], missing: [] };
  const { peers, metadata, lastRegistered } = membership;
  const members = [...metadata?.image.nodes.values() ?? []].filter((member) => member !== lastRegistered);
  const others = new Set([...members, ...peers.all().map(({ link }) => link.peer)].map((it) => it.directoryId));
  const ask = async (directoryId: string) => {
    // The metrics of many partitions are large, and must hold up no ping.
    const asked = callPeer(peers, directoryId, "bulk", reportMethod, undefined);
    return { directoryId, report: await unlessSlow(node.clock, asked, ANSWER_TIMEOUT_MS) };
  };
  const [own, answers] = await Promise.all([selfReport(node), Promise.all(Array.from(others, ask))]);
  return {
    nodes: [own, ...answers.flatMap(({ report }) => report ?? [])],
    missing: answers.filter(({ report }) => !report).map(({ directoryId }) => {
      const nodeId = metadata?.image.nodeOfDirectory(directoryId)?.id ?? null;
      const name = nodeId === null ? peers.nameOf(directoryId) : `node ${nodeId}`;
      const isOutdated = peers.get(directoryId)?.link.peer.protocol.version === 1;
      const reason = isOutdated
        ? `Upgrade ${name} first, since its release makes no report`
        : `No answer came from ${name}`;
      return { nodeId, reason };
    }),
  };
}

async function selfReport(node: Reportable): Promise<SelfReport> {
  const parts = node.parts();
  const { config, membership } = parts;
  const image = membership?.metadata?.image ?? new Image();
  const nodeId = membership?.lastRegistered?.id ?? null;
  const wallMs = node.clock.wallMs();
  const [status, metrics] = await Promise.all([clusterStatus(parts), node.metrics()]);
  return {
    nodeId,
    incarnation: membership?.peers.incarnation ?? null,
    wallMs,
    versions: { release: RELEASE, peerProtocol: PROTOCOL.version, cluster: image.version, dataFormat: FORMAT_VERSION },
    status,
    settings: settingsOf(config, image, nodeId ?? -1),
    metrics: metrics.split("\n").filter((line) => line !== "" && !line.startsWith("#")),
  };
}

/** The values that prevail now, whether they were given at the start or since. */
function settingsOf(config: BrokerConfig, image: Image, nodeId: number): SelfReport["settings"] {
  const entries = SETTINGS.map((setting) => {
    const [{ source, value }] = brokerLayers(setting, config, image, nodeId);
    const text = setting.isSecret && value !== null ? "(hidden)" : formatValue(setting, setting.name, value);
    return { name: setting.name, text, isDefault: source === ConfigSource.Default };
  });
  const valuesOf = (areDefaults: boolean): SettingValues =>
    Object.fromEntries(entries.filter(({ isDefault }) => isDefault === areDefaults).map((it) => [it.name, it.text]));
  return { given: valuesOf(false), defaults: valuesOf(true) };
}
