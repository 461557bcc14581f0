/** Prometheus's text format, version 0.0.4. */
import { BUCKETS_MS, type Histogram } from "../../../host/histogram.ts";

export const EXPOSITION_TYPE = "text/plain; version=0.0.4; charset=utf-8";

type Labels = Readonly<Record<string, string | number>>;
/** One value, or one for each set of labels. An unknown value is left out, since 0 would read as a measurement. */
type Samples<Value> = Value | undefined | readonly (readonly [Labels, Value | undefined])[];

export class Exposition {
  text = "";

  gauge(name: string, help: string, samples: Samples<number | boolean>): void {
    for (const [labels, value] of this.#open(name, "gauge", help, samples)) this.#add(name, labels, Number(value));
  }

  counter(name: `${string}_total`, help: string, samples: Samples<number>): void {
    for (const [labels, value] of this.#open(name, "counter", help, samples)) this.#add(name, labels, value);
  }

  histogram(name: `${string}_seconds`, help: string, samples: Samples<Histogram>): void {
    for (const [labels, { counts, sumMs }] of this.#open(name, "histogram", help, samples)) {
      let count = 0;
      BUCKETS_MS.forEach((endMs, bucket) => {
        count += counts[bucket];
        this.#add(`${name}_bucket`, { ...labels, le: endMs === Infinity ? "+Inf" : endMs / 1000 }, count);
      });
      this.#add(`${name}_sum`, labels, sumMs / 1000);
      this.#add(`${name}_count`, labels, count);
    }
  }

  #open<Value>(name: string, type: string, help: string, samples: Samples<Value>): [Labels, Value][] {
    this.text += `# HELP ${name} ${help}\n# TYPE ${name} ${type}\n`;
    return (Array.isArray(samples) ? samples : [[{}, samples]]).filter(([, value]) => value !== undefined);
  }

  #add(name: string, labels: Labels, value: number): void {
    const pairs = Object.entries(labels).map(([label, text]) => `${label}="${escaped(String(text))}"`);
    this.text += `${name}${pairs.length > 0 ? `{${pairs.join(",")}}` : ""} ${value}\n`;
  }
}

/** The format knows these three escapes and no others. */
function escaped(text: string): string {
  return text.replace(/[\\"]/g, "\\$&").replaceAll("\n", "\\n");
}
