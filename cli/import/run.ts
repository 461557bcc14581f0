import type { Client } from "../../protocol/client/client.ts";
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import { note } from "../print.ts";
import { explain } from "../remedies.ts";
import { Door } from "./door.ts";

/** One run of the command. Findings are shown at once, so that a run which is killed has hidden none. */
export class Run {
  /** What was not copied, and should have been. */
  readonly problems: string[] = [];
  /** What was left out or changed on purpose. */
  readonly remarks: string[] = [];
  readonly door: Door;
  readonly startMs = Date.now();

  constructor(readonly source: Client, readonly site: Client, readonly sourceClusterId: string) {
    this.door = new Door(site);
  }

  addProblem(line: string): void {
    this.problems.push(line);
    note(line);
  }

  addRemark(line: string): void {
    this.remarks.push(line);
    note(line);
  }

  /** A refusal costs only this piece of work. A cluster that cannot be reached ends the run. */
  async attempt<Result>(action: string, work: () => Promise<Result>): Promise<Result | undefined> {
    try {
      return await work();
    } catch (error) {
      if (!(error instanceof KafkaError) || error.code === ErrorCode.NetworkException) throw error;
      this.addProblem(explain(error, action));
    }
  }
}
