import { PageReader } from "../access/page_reader.ts";
import type { Services } from "../services.ts";
import { SlowReaders } from "./slow_readers.ts";

/** What routes work with: the broker's services, and the two parts that only HTTP reads need. */
export interface HttpServices extends Services {
  readonly slowReaders: SlowReaders;
  readonly pageReader: PageReader;
}

export function httpServicesOf(services: Services): HttpServices {
  const slowReaders = new SlowReaders(services.host, services.memory.shares.replies, services.requestMemory);
  return { ...services, slowReaders, pageReader: new PageReader(services, slowReaders) };
}
