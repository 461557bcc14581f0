import { differences, errorsIn } from "./replies.ts";

/** What two plays of the same stories differ in, as lines of `API versions, case: path: Kafka's value / Rivulet's`. */
export function differencesOf(kafkaRuns, rivuletRuns) {
  const found = kafkaRuns.flatMap(({ api, version, cases }, at) => {
    const others = rivuletRuns[at].cases;
    return [...new Set([...cases.keys(), ...others.keys()])].flatMap((label) =>
      differences(cases.get(label)?.reply, others.get(label)?.reply)
        .map((difference) => ({ api, version, text: `${label}: ${difference}` }))
    );
  });
  return Array.from(
    Map.groupBy(found, ({ api, text }) => `${api} ${text}`).values(),
    (alike) => `${alike[0].api} ${ranges(alike.map(({ version }) => version))}, ${alike[0].text}`,
  );
}

function ranges(repeating) {
  const versions = [...new Set(repeating)];
  const starts = versions.filter((version) => !versions.includes(version - 1));
  const ends = versions.filter((version) => !versions.includes(version + 1));
  return starts.map((start, at) => start === ends[at] ? start : `${start}-${ends[at]}`).join(" ");
}

/** The stories that stopped before their end. */
export function failuresOf(runs) {
  return runs.filter(({ failure }) => failure).map(({ api, version, failure }) =>
    `${api} ${version}: ${failure.stack}`
  );
}

/** Two brokers also agree on a request that was meant to be good and is not, which would prove little. */
export function refusedGoodCases(runs) {
  const isRefusal = (reply) => typeof reply !== "object" || errorsIn(reply).some((code) => code !== "None");
  return runs.flatMap(({ api, version, cases }) =>
    [...cases].filter(([, { isGood, reply }]) => isGood && isRefusal(reply))
      .map(([label, { reply }]) => `${api} ${version}, ${label}: ${JSON.stringify(reply)}`)
  );
}
