import type { Connection } from "../../host/mod.ts";
import { Blocks } from "./blocks.ts";

/** The bytes that wait to go out on a connection. All that gathers while one write runs goes out in the next. */
export class SendBuffer {
  #waiting: Blocks[] = [];
  /** The last of those that wait, unless other connections share that. */
  #own?: Blocks;
  #nextFlush?: Promise<void>;
  #lastFlush = Promise.resolve();

  constructor(private readonly connection: Connection) {}

  /** Takes a copy. */
  add(bytes: Uint8Array): void {
    const own = this.#own ?? new Blocks();
    if (own !== this.#own) this.share(own);
    (this.#own = own).add(bytes);
  }

  /** Holds the blocks until they have left. */
  share(blocks: Blocks): void {
    blocks.hold();
    this.#waiting.push(blocks);
    this.#own = undefined;
  }

  /** Resolves once all that was added has left. A failure closes the connection, which its reader then finds. */
  flush(): Promise<void> {
    return this.#nextFlush ??= this.#lastFlush = this.#lastFlush.then(() => this.#write());
  }

  async #write(): Promise<void> {
    const waiting = this.#waiting;
    this.#nextFlush = this.#own = undefined;
    this.#waiting = [];
    await this.connection.send(waiting.flatMap(({ parts }) => parts)).catch(() => this.connection.close());
    for (const blocks of waiting) blocks.release();
  }
}
