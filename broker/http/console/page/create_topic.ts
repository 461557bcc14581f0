import { request, type Topic, urlOf } from "./api.ts";
import { FormDialog } from "./form_dialog.ts";
import { linkTo } from "./navigation.ts";
import { type Child, div, input, option, select, view } from "./tags.ts";
import { field } from "./widgets.ts";

const DAY_MS = 86_400_000;
const CONFIGS_TO_KEEP: Record<string, Record<string, string | number>> = {
  "As the broker does by default": {},
  "For a day": { "retention.ms": DAY_MS },
  "For 30 days": { "retention.ms": 30 * DAY_MS },
  "For ever": { "retention.ms": -1 },
  "The latest of each key": { "cleanup.policy": "compact" },
};

export function CreateTopic(): Child {
  const number = (name: string) => input({ name, type: "number", min: 1, placeholder: "Default" });
  return view(FormDialog, {
    title: "New topic",
    verb: "Create",
    fields: [
      field("Name", input({ name: "name", required: true, autocomplete: "off", autocapitalize: "off" })),
      div({ class: "pair" }, field("Partitions", number("partitions")), field("Replicas", number("replicas"))),
      field("Keep records", select({ name: "keep" }, Object.keys(CONFIGS_TO_KEEP).map((text) => option(text)))),
    ],
    async submit({ name, partitions, replicas, keep }) {
      const body = JSON.stringify({
        name,
        partitions: partitions && Number(partitions),
        replication_factor: replicas && Number(replicas),
        configs: CONFIGS_TO_KEEP[keep!],
      });
      const topic = await request<Topic>(urlOf("topics"), { method: "POST", body });
      location.hash = linkTo("topics", topic.name);
    },
  });
}
