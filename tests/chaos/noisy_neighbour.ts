/**
 * Another mDNS program on a box of the test LAN, whose address is the argument. Once its input ends, it sends junk and
 * queries until the node on that box has answered three times, and prints what it counted.
 */
import { once } from "node:events";
import { createSocket } from "node:dgram";
import multicastDns from "multicast-dns";
import { until } from "./until.ts";

const [address] = Deno.args;
const JUNK = ["", "not DNS", "\xff".repeat(500), "\0\0\x84\0\0\0\0\x01\0\0\0\0\xc0\x0c"];

const socket = createSocket({ type: "udp4", reuseAddr: true });
const mdns = multicastDns({ socket, interface: address, bind: "0.0.0.0" });
await once(mdns, "ready");
console.log("listening");
await new Response(Deno.stdin.readable).text();

const counts = { queries: 0, answers: 0 };
const startMs = performance.now();
mdns.on("response", ({ answers }) => {
  if (answers.some(({ type, data }) => type === "A" && data === address)) counts.answers++;
});
await until("three answers", () => {
  mdns.query("_rivulet._tcp.local", "PTR");
  // An announcement that lacks its port, and then something that is no announcement at all.
  mdns.respond([{ type: "TXT", name: "half._rivulet._tcp.local", data: "cluster=shop-12" }]);
  socket.send(Buffer.from(JUNK[counts.queries++ % JUNK.length], "latin1"), 5353, "224.0.0.251");
  return counts.answers >= 3;
}, 20);
const seconds = (performance.now() - startMs) / 1000;

// Of the sockets that could take a unicast packet, only one gets it.
let hasOwnMail = false;
mdns.on("query", ({ questions }) => hasOwnMail ||= questions[0]?.name === "printer.local");
mdns.query("printer.local", "A", { address, port: 5353 });
await until("a unicast query", () => hasOwnMail);

console.log(JSON.stringify({ ...counts, seconds }));
mdns.destroy();
