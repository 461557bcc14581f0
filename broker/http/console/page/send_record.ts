import { request, type Topic, topicPath, urlOf } from "./api.ts";
import { FormDialog } from "./form_dialog.ts";
import { type Child, div, input, textarea, view } from "./tags.ts";
import { field } from "./widgets.ts";

export function SendRecord({ topic, onStored }: { topic: Topic; onStored(message: string): void }): Child {
  const max = topic.partitions.length - 1;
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
      const stored = await request<{ partition: number; offset: number }>(url, { method: "POST", body: value });
      onStored(`Stored in partition ${stored.partition} at offset ${stored.offset}.`);
    },
  });
}
