import type { Serial } from "../../host/async.ts";
import type { Contender } from "../contenders.ts";

export interface Measurement {
  /** Ends with the unit. */
  label: string;
  value: number;
  /** Of a median: half the range of the rounds, as a share of it. */
  spread?: number;
  better: "higher" | "lower";
  /** The benchmark fails if Rivulet's value is above this. */
  limit?: number;
}

export interface Conditions {
  quick: boolean;
  /** Chooses among the shapes of a scenario that has several, by name. */
  only?: RegExp;
  turns: Serial;
}

export interface Scenario {
  /** Selects it on the command line. */
  name: string;
  /** The workload, in one line. */
  about: string;
  /** Apache Kafka sits it out. */
  isRivuletAlone?: boolean;
  /** The brokers run at once and do all their work in `turns`, so that a machine whose speed drifts favours none. */
  takesTurns?: boolean;
  /** It runs only when named. */
  isLong?: boolean;
  /** Starts and stops its own brokers. Returns the same labels, in the same order, for each contender. */
  measure(contender: Contender, options: Conditions): Promise<Measurement[]>;
}
