import type { Load } from "../load.ts";
import { committing, fetching, producing } from "./loads.ts";

export interface Shape {
  name: string;
  load: Load;
}

export const MANY_CONNECTIONS: Shape = {
  name: "200 connections, one record a request",
  load: producing({ partitions: 50, connections: 200, inFlight: 1 }),
};

export const MANY_PARTITIONS: Shape = {
  name: "1 KB for each of 100 partitions",
  load: producing({ partitions: 100, batchBytes: 1000, inFlight: 5 }),
};

export const SMALL_BATCHES: Shape = {
  name: "16 KB for one partition",
  load: producing({ partitions: 1, batchBytes: 16_000, inFlight: 5 }),
};

export const SIX_SMALL_BATCHES: Shape = {
  name: "16 KB for each of six partitions",
  load: producing({ partitions: 6, batchBytes: 16_000, inFlight: 5 }),
};

export const LARGE_BATCHES: Shape = {
  name: "1 MB batches",
  load: producing({ partitions: 1, batchBytes: 1_000_000, inFlight: 5 }),
};

export const ONE_AT_A_TIME: Shape = {
  name: "One record, one in flight",
  load: producing({ partitions: 1, inFlight: 1 }),
};

export const MANY_WRITERS: Shape = {
  name: "40 writers of single records",
  load: producing({ partitions: 40, connections: 40, inFlight: 1 }),
};

export const COMMITS: Shape = { name: "200 groups committing", load: committing(200) };

export const FETCHES: Shape = { name: "Fetching 16 KB batches", load: fetching(16_000) };
