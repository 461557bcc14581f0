/** One entry of the list of problems, and what can be done about a loss. */
import { post, type Problem } from "./api.ts";
import { confirmButton } from "./confirm.ts";
import { plural, time } from "./format.ts";
import { linkTo } from "./navigation.ts";
import { a, type Child, div, li, p, strong } from "./tags.ts";

export function problemItem(problem: Problem, deadLetterTopic: string | null): Child {
  const { kind, topic, summary, effect, nextStep, loss } = problem;
  const hasLetters = kind === "dead-letters";
  return li(
    { class: "problem", key: loss && `${kind} ${topic}` },
    p(
      loss &&
        strong(`${hasLetters ? "Refused" : "Loss"}${loss.records ? `, ${plural(loss.records, "record")}` : ""}: `),
      withPlurals(summary),
    ),
    p({ class: "muted" }, loss && `${time(loss.lastMs)}. `, `${effect}.`),
    p({ class: "next" }, strong("Next: "), `${nextStep}.`),
    loss && div(
      { class: "remedies" },
      hasLetters && resendButton(),
      acknowledgeButton(problem, loss.id),
      hasLetters
        ? deadLetterTopic !== null && a({ href: linkTo("topics", deadLetterTopic) }, "See the records")
        : topic !== undefined && a({ href: linkTo("topics", topic) }, `Open ${topic}`),
    ),
  );
}

export function withPlurals(summary: string): string {
  return summary
    .replace(/^(\d+) partition\(s\)/, (text, count) => `${text} ${count === "1" ? "is" : "are"}`)
    .replace(/(\d+) (\w+)\(s\)/g, (_, count, noun) => plural(Number(count), noun));
}

function resendButton(): Child {
  return confirmButton({
    title: "Resend",
    verb: "Resend them",
    consequence: "The refused records of all topics are forwarded again, and so arrive after newer ones. " +
      "Mend the cause first, or they are refused again.",
    submit: () => post("uplink/resend"),
  });
}

function acknowledgeButton({ summary, kind }: Problem, id: string): Child {
  const letters = kind === "dead-letters" ? " Retention may then delete the site’s copies." : "";
  return confirmButton({
    title: "Acknowledge",
    verb: "Take it off the list",
    consequence: `${
      withPlurals(summary)
    }. Acknowledging ends this report on every node, and brings no record back.${letters}`,
    async submit() {
      const { acknowledged } = await post<{ acknowledged: string[] }>("cluster/acknowledge", { ids: [id] });
      if (acknowledged.length === 0) throw new Error("This loss has changed meanwhile. Read it again first");
    },
  });
}
