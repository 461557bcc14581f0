import { useRef } from "preact/hooks";
import { type ClusterStatus, request, type Topic, topicPath, urlOf } from "./api.ts";
import { FormDialog } from "./form_dialog.ts";
import { type Child, div, input, textarea, view } from "./tags.ts";
import { field } from "./widgets.ts";

interface Props {
  readonly topic: Topic;
  readonly cluster?: ClusterStatus;
  onStored(message: string): void;
}

export function SendRecord({ topic, cluster, onStored }: Props): Child {
  const max = topic.partitions.length - 1;
  /** The last send, until it is confirmed. Sending the same again reuses its key, and so cannot store it twice. */
  const unconfirmed = useRef<{ draft: string; headers: HeadersInit } | undefined>(undefined);
  return view(FormDialog, {
    title: "Send a record",
    verb: "Send",
    fields: [
      field("Value", textarea({ name: "value", rows: 6, spellcheck: false, autocapitalize: "off" })),
      div(
        { class: "pair" },
        field("Key", input({ name: "key", placeholder: "None", autocomplete: "off", autocapitalize: "off" })),
        field("Partition", input({ name: "partition", type: "number", min: 0, max, placeholder: "Automatic" })),
      ),
    ],
    async submit({ value = "", key, partition }) {
      const url = urlOf(`${topicPath(topic.name)}/records`, { key, partition, create: "false" });
      const draft = `${url} ${value}`;
      if (unconfirmed.current?.draft !== draft) unconfirmed.current = { draft, headers: newKeyFor(topic, cluster) };
      const { headers } = unconfirmed.current;
      const stored = await request<{ partition: number; offset: number }>(url, {
        method: "POST",
        headers,
        body: value,
      });
      unconfirmed.current = undefined;
      onStored(`Stored in partition ${stored.partition} at offset ${stored.offset}.`);
    },
  });
}

/** None while a partition has no leader or the nodes are being upgraded: a key may then be refused, and the record not. */
function newKeyFor({ partitions }: Topic, cluster?: ClusterStatus): HeadersInit {
  const isUpgrading = new Set(cluster?.nodes.flatMap(({ version }) => version ?? [])).size > 1;
  if (isUpgrading || partitions.some(({ end_offset }) => end_offset === null)) return {};
  // Not randomUUID, which a page lacks without HTTPS.
  return { "idempotency-key": `console-${crypto.getRandomValues(new Uint32Array(4)).join("-")}` };
}
