export const LOOPBACK = "127.0.0.1";
const EVERY_ADDRESS = "0.0.0.0";

export function isLoopback(host: string): boolean {
  return /^(localhost|127(\.\d+){3}|::1)$/.test(host);
}

export function isWildcard(host: string): boolean {
  return host === EVERY_ADDRESS || host === "::";
}

export function bindable(host: string): string {
  if (host === "") return EVERY_ADDRESS;
  // The resolver may prefer ::1, which clients that try only 127.0.0.1 would miss.
  return host === "localhost" ? LOOPBACK : host;
}
