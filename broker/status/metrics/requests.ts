import { ErrorCode } from "../../../protocol/errors.ts";
import type { Exposition } from "./exposition.ts";
import type { Meters } from "../../base/meters.ts";

export function exposeRequests(out: Exposition, { traffic: { total }, kafka, http, clients, counts }: Meters): void {
  out.counter("rivulet_in_bytes_total", "Record batches that clients wrote.", total.bytesIn);
  out.counter("rivulet_out_bytes_total", "Record batches that clients read.", total.bytesOut);
  out.counter("rivulet_in_records_total", "Records that clients wrote.", total.recordsIn);
  out.counter("rivulet_out_records_total", "Records that clients read.", total.recordsOut);
  out.counter(
    "rivulet_share_given_up_records_total",
    "Records that share groups gave up at their limit of deliveries.",
    counts.shareRecordsGivenUp,
  );
  const busiest = clients.busiest.map((rates) => [{ user: rates.user, client_id: rates.clientId }, rates] as const);
  out.gauge(
    "rivulet_client_in_bytes_per_second",
    "What the ten busiest clients have written lately.",
    busiest.map(([labels, rates]) => [labels, rates.bytesInPerSecond]),
  );
  out.gauge(
    "rivulet_client_out_bytes_per_second",
    "What they have read.",
    busiest.map(([labels, rates]) => [labels, rates.bytesOutPerSecond]),
  );
  out.gauge(
    "rivulet_client_throttled",
    "Whether a quota has held them back.",
    busiest.map(([labels, rates]) => [labels, rates.isThrottled]),
  );
  out.histogram(
    "rivulet_kafka_request_duration_seconds",
    "From the start of a request to its reply, with any wait for records or replicas.",
    Array.from(kafka, ([api, { durations }]) => [{ api }, durations]),
  );
  out.counter(
    "rivulet_kafka_request_errors_total",
    "Replies that hold an error, by their first.",
    [...kafka].flatMap(([api, { errors }]) =>
      Array.from(errors, ([code, count]) => [{ api, error: ErrorCode[code] }, count] as const)
    ),
  );
  out.histogram(
    "rivulet_http_request_duration_seconds",
    "From the start of a request to the start of its reply.",
    Array.from(http, ([route, { durations }]) => [{ route }, durations]),
  );
  out.counter(
    "rivulet_http_request_errors_total",
    "Replies with a status of 400 or more.",
    [...http].flatMap(([route, { errors }]) =>
      Array.from(errors, ([status, count]) => [{ route, status }, count] as const)
    ),
  );
}
