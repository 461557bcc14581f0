import { FormDialog } from "./form_dialog.ts";
import { type Child, p, view } from "./tags.ts";

interface Props {
  /** Of the dialog, and of the button that opens it. */
  readonly title: string;
  readonly verb: string;
  /** What will happen, and what cannot be undone. */
  readonly consequence: Child;
  readonly fields?: Child;
  readonly isDestructive?: boolean;
  submit(values: Partial<Record<string, string>>): Promise<void>;
}

/** A button that asks before it acts. */
export function confirmButton({ consequence, fields, isDestructive, ...props }: Props): Child {
  const look = isDestructive ? "destructive" : "plain";
  return view(FormDialog, { ...props, key: props.title, look, fields: [p(consequence), fields] });
}
