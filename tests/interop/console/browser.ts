/** The console in headless Chromium, against real brokers. Each `browserTest` starts a browser, so prefer steps. */
import assert from "node:assert/strict";
import { chromium } from "playwright-core";
import { run } from "../../../scripts/harness/command.ts";
import { interopTest } from "../toolchains.ts";

export const HTML = `<img src=x onerror="document.title='hacked'"><b>/50%#?</b>`;
export const NDJSON = { "content-type": "application/x-ndjson" };

/** Fails on any script error or breach of the page's policy, and on any request that leaves loopback. */
export function browserTest(name, fn, needs = []) {
  interopTest(name, ["chromium", ...needs], async (t) => {
    const executablePath = (await run(["sh", "-c", "command -v chromium"])).stdout.trim();
    await using browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
    const faults = [];
    await fn(t, async (url, options = {}) => {
      const page = await browser.newPage(options);
      page.on("pageerror", (error) => faults.push(error.stack));
      page.on("console", (line) => /^Failed to load resource/.test(line.text()) || faults.push(line.text()));
      page.on(
        "request",
        (request) => /^http:..(127.0.0.1|localhost):/.test(request.url()) || faults.push(request.url()),
      );
      await page.goto(url);
      return page;
    });
    assert.deepEqual(faults, []);
  });
}

export async function post({ httpUrl }, path, body, headers = {}) {
  const response = await fetch(httpUrl + path, { method: "POST", body, headers });
  assert(response.ok, await response.text());
}

export const sees = (page, text) => page.getByText(text).first().waitFor();
export const press = (page, name) => page.getByRole("button", { name, exact: true }).click();
export const follow = (page, name) => page.getByRole("link", { name, exact: true }).first().click();
export const numbers = (first, count) => Array.from({ length: count }, (_, at) => `${first + at}`);

/** With `SCREENSHOTS` set to a directory, saves the page there: wide and narrow, light and dark. */
export async function photograph(page, name) {
  const directory = Deno.env.get("SCREENSHOTS");
  if (!directory) return;
  const size = page.viewportSize();
  for (const width of [1100, 360]) {
    await page.setViewportSize({ width, height: 640 });
    for (const colorScheme of ["dark", "light"]) {
      await page.emulateMedia({ colorScheme });
      await page.screenshot({ path: `${directory}/${name}-${width}-${colorScheme}.png`, fullPage: true });
    }
  }
  await page.setViewportSize(size);
}
