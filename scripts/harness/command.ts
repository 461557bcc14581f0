import { setTimeout as sleep } from "node:timers/promises";

const DEFAULT_TIMEOUT_MS = 60_000;
const SHORTEST_POLL_MS = 5;
const LONGEST_POLL_MS = 100;
const REPORTED_OUTPUT_CHARACTERS = 8_000;

export interface CommandOptions {
  cwd?: string;
  /** Added to this process's environment. */
  env?: Record<string, string>;
}

export interface RunOptions extends CommandOptions {
  /** Written to standard input, which is then closed. */
  input?: string;
  timeoutMs?: number;
}

export interface CommandResult {
  code: number;
  signal: Deno.Signal | null;
  stdout: string;
  stderr: string;
}

/** A child process whose output is collected as it runs. Disposing of it kills it. */
export class Process implements AsyncDisposable {
  static readonly #alive = new Set<Process>();

  readonly #command: string[];
  readonly #child: Deno.ChildProcess;
  readonly #stdin: WritableStreamDefaultWriter<Uint8Array>;
  readonly #output = { stdout: "", stderr: "" };
  readonly #exited: Promise<CommandResult>;
  #running = true;
  #ended = false;
  /** Resolves when it next prints something, or ends. */
  #news = Promise.withResolvers<void>();

  constructor(command: string[], { cwd, env }: CommandOptions = {}) {
    const [program, ...args] = command;
    this.#command = command;
    this.#child = new Deno.Command(program, { args, cwd, env, stdin: "piped", stdout: "piped", stderr: "piped" })
      .spawn();
    this.#stdin = this.#child.stdin.getWriter();
    Process.#alive.add(this);
    this.#exited = this.#watch();
  }

  /** For a program that is about to exit without disposing of its children. */
  static killAll(): void {
    for (const process of Process.#alive) process.signal("SIGKILL");
  }

  get pid(): number {
    return this.#child.pid;
  }

  get stdout(): string {
    return this.#output.stdout;
  }

  get stderr(): string {
    return this.#output.stderr;
  }

  /** Queues text for standard input. A process that ends without reading it says why through its exit status. */
  write(text: string): void {
    this.#stdin.write(new TextEncoder().encode(text)).catch(() => {});
  }

  closeInput(): void {
    this.#stdin.close().catch(() => {});
  }

  /** Waits until `probe` returns something truthy, and fails if the process ends or the time passes first. */
  async until<T>(goal: string, probe: () => T, timeoutMs = DEFAULT_TIMEOUT_MS): Promise<NonNullable<T>> {
    const deadlineMs = performance.now() + timeoutMs;
    while (true) {
      const news = this.#news.promise;
      const value = probe();
      if (value) return value;
      if (this.#ended) throw this.failure(`Ended before ${goal}`);
      if (performance.now() > deadlineMs) throw this.failure(`Waited ${timeoutMs} ms for ${goal}`);
      // Nearly every probe looks at the output, and polling a silent process every few milliseconds costs 3% of a core.
      const timer = setTimeout(() => this.#announce(), LONGEST_POLL_MS);
      await Promise.all([news, sleep(SHORTEST_POLL_MS)]);
      clearTimeout(timer);
    }
  }

  /** Waits for the process to end. Past the time limit it is killed, and this fails. */
  async wait(timeoutMs = DEFAULT_TIMEOUT_MS): Promise<CommandResult> {
    try {
      await this.until("its exit", () => this.#ended, timeoutMs);
    } finally {
      this.signal("SIGKILL");
    }
    return this.#exited;
  }

  /** Like `wait`, but fails unless the exit code is zero. */
  async succeed(timeoutMs?: number): Promise<CommandResult> {
    const result = await this.wait(timeoutMs);
    if (result.code !== 0) throw this.failure(`Exited with ${result.signal ?? `code ${result.code}`}`);
    return result;
  }

  /** Does nothing once the process has ended. */
  signal(signal: Deno.Signal): void {
    try {
      if (this.#running) this.#child.kill(signal);
    } catch (error) {
      // It may have ended a moment ago, without our having heard yet.
      if (!(error instanceof TypeError || error instanceof Deno.errors.NotFound)) throw error;
    }
  }

  /** An error that names the command and shows the end of its output. */
  failure(problem: string): Error {
    const command = this.#command.map((word) => word.length > 200 ? "…" : word).join(" ");
    const tails = [this.stdout, this.stderr].map((text) => text.slice(-REPORTED_OUTPUT_CHARACTERS));
    return new Error([`${problem}: ${command}`, ...tails].join("\n"));
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.signal("SIGKILL");
    await this.wait();
  }

  async #watch(): Promise<CommandResult> {
    const collected = Promise.all([this.#collect("stdout"), this.#collect("stderr")]);
    const { code, signal } = await this.#child.status;
    this.#running = false;
    Process.#alive.delete(this);
    this.closeInput();
    await collected;
    this.#ended = true;
    this.#announce();
    return { code, signal, ...this.#output };
  }

  async #collect(stream: "stdout" | "stderr"): Promise<void> {
    for await (const text of this.#child[stream].pipeThrough(new TextDecoderStream())) {
      this.#output[stream] += text;
      this.#announce();
    }
  }

  #announce(): void {
    this.#news.resolve();
    this.#news = Promise.withResolvers();
  }
}

/** Runs a command to its end, and fails with its output unless it exits with zero within the time limit. */
export function run(command: string[], options: RunOptions = {}): Promise<CommandResult> {
  return startWithInput(command, options).succeed(options.timeoutMs);
}

/** Like `run`, for a command whose exit code the caller wants to examine. */
export function tryRun(command: string[], options: RunOptions = {}): Promise<CommandResult> {
  return startWithInput(command, options).wait(options.timeoutMs);
}

function startWithInput(command: string[], options: RunOptions): Process {
  const process = new Process(command, options);
  if (options.input) process.write(options.input);
  process.closeInput();
  return process;
}
