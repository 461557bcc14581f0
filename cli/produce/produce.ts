import { StartupError } from "../../host/mod.ts";
import { Producer } from "../../protocol/client/producer.ts";
import { KafkaError, quote } from "../../protocol/errors.ts";
import { withClient } from "../connect.ts";
import { EXIT_CODE_FOR_INTERRUPT, interruption, unlessAborted } from "../interrupt.ts";
import { note, printJson } from "../print.ts";
import { explain } from "../remedies.ts";
import { oneTopic } from "../selection.ts";
import { count, whyUnreadable } from "../wording.ts";
import { type LineOptions, lineParser } from "./line_format.ts";
import { BadInput, LineSplitter } from "./lines.ts";
import { type PlacementOptions, placer } from "./placement.ts";
import { MAX_RECORD_BYTES, producerOptionsOf, type WritingOptions } from "./settings.ts";

interface Options extends WritingOptions, LineOptions, PlacementOptions {
  readonly file?: string;
}

const READ_BYTES = 256 * 1024;

export async function produce(options: Options): Promise<void> {
  if (options.keepPartition && !options.fromJson) {
    throw new StartupError("--keep-partition: Only lines of JSON name a partition; add --from-json");
  }
  const topic = oneTopic(options);
  const action = `produce to ${quote(topic)}`;
  const [parse, settings] = [lineParser(options), await producerOptionsOf(options)];
  const input = await openInput(options.file);
  await withClient(options, action, async (client) => {
    const producer = await Producer.open(client, topic, settings);
    const interrupted = interruption("the last records may not have been stored");
    const stopped = AbortSignal.any([interrupted, producer.failed]);
    const tally = () => `${count(producer.acknowledgedCount, "record")} ${settings.acks ? "acknowledged" : "sent"}`;
    const partitionOf = placer(producer, options);
    let skippedCount = 0;
    const send = (lines: Iterable<Uint8Array>, nowMs = Date.now()) => {
      for (const line of lines) {
        const record = parse(line, nowMs);
        if (record) producer.send(record, partitionOf(record));
        else skippedCount++;
      }
    };
    if (input.isTerminal) note("Type a record on each line, and end with Ctrl-D.");
    try {
      try {
        const splitter = new LineSplitter(MAX_RECORD_BYTES, options.whole);
        for (let chunk; (chunk = await unlessAborted(stopped, input.read())); await producer.room()) {
          send(splitter.split(chunk));
        }
        if (!stopped.aborted) send(splitter.rest());
      } finally {
        await producer.flush(); // Also before a bad line, so that it is known where to go on.
      }
    } catch (cause) {
      if (cause instanceof KafkaError) throw new StartupError(`${explain(cause, action)} (${tally()})`, { cause });
      if (!(cause instanceof BadInput)) throw cause;
      const place = options.whole ? "the input" : `line ${producer.givenCount + skippedCount + 1}`;
      throw new StartupError(`Cannot produce ${place}: ${cause.message} (${tally()} before it)`, { cause });
    }
    if (options.json) printJson({ topic, records: producer.acknowledgedCount });
    if (interrupted.aborted) {
      note(`Interrupted before the end of the input (${tally()})`);
      Deno.exitCode = EXIT_CODE_FOR_INTERRUPT;
    }
  });
}

/** `read` gives bytes that last until the next call, or null at the end. The next are read meanwhile. */
async function openInput(path = "-"): Promise<{ isTerminal: boolean; read(): Promise<Uint8Array | null> }> {
  const refuse = (cause: unknown): never => {
    const reason = whyUnreadable(cause);
    throw new StartupError(`Cannot read ${path === "-" ? "standard input" : path}: ${reason}; check --file`, { cause });
  };
  const source = path === "-" ? Deno.stdin : await Deno.open(path).catch(refuse);
  // Here, and not at the first read, by when the topic has been created.
  if (source instanceof Deno.FsFile && (await source.stat()).isDirectory) refuse("it is a directory");
  let [filling, lent] = [new Uint8Array(READ_BYTES), new Uint8Array(READ_BYTES)];
  let reading: Promise<number | null> | undefined;
  return {
    isTerminal: source.isTerminal(),
    async read() {
      const length = await (reading ?? source.read(filling)).catch(refuse);
      if (length === null) return null;
      [filling, lent] = [lent, filling];
      reading = source.read(filling);
      reading.catch(() => {}); // It is reported by the next call.
      return lent.subarray(0, length);
    },
  };
}
