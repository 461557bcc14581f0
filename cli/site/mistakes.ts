import { StartupError } from "../../host/mod.ts";
import { errorOf, type Outcome } from "../../protocol/client/refusals.ts";
import { ErrorCode } from "../../protocol/errors.ts";
import { note } from "../print.ts";
import { count } from "../wording.ts";

export const MAX_MISTAKES_SHOWN = 20;

/** Something that the file says, and where. */
export interface Located {
  readonly line: number;
}

/** For what is on no line, such as what the file leaves out. */
export const WHOLE_FILE: Located = { line: 1 };

/** Gathers what is wrong with a file, so that one run names it all. */
export class Mistakes {
  /** By text, since what an anchor holds is met once for each use. */
  readonly #lines = new Map<string, number>();

  #addedCount = 0;

  constructor(private readonly fileName: string) {}

  add({ line }: Located, problem: string): undefined {
    this.#addedCount++;
    this.#lines.set(`${this.fileName}:${line}: ${problem}`, line);
  }

  addIfRefused(where: Located, outcome: Outcome): void {
    if (outcome.errorCode !== ErrorCode.None) this.add(where, errorOf(outcome).message);
  }

  get isEmpty(): boolean {
    return this.#lines.size === 0;
  }

  /** What `read` gives, or nothing if it finds a mistake: checks of a half-read entry would name mistakes that are none. */
  async unlessFaulty<Item>(read: () => Item[] | Promise<Item[]>): Promise<Item[]> {
    const before = this.#addedCount;
    const items = await read();
    return this.#addedCount === before ? items : [];
  }

  /** For what may be meant. */
  warn({ line }: Located, doubt: string): void {
    note(`${this.fileName}:${line}: ${doubt}`);
  }

  /** Prints those that have not been told yet. */
  tell(): void {
    for (const [text] of [...this.#lines].sort((a, b) => a[1] - b[1]).slice(0, MAX_MISTAKES_SHOWN)) note(text);
    this.#lines.clear();
  }

  throwIfAny(): void {
    const { size } = this.#lines;
    if (size === 0) return;
    this.tell();
    throw new StartupError(`Nothing was changed: found ${count(size, "mistake")} in ${this.fileName}`);
  }
}
