/**
 * What the browser gets. The source in page/ is served with its types removed, and the packages as they are published,
 * so there is no build step, and the same code runs from a clone and from the executable.
 */
import { createHash } from "node:crypto";
import { stripTypeScriptTypes } from "node:module";
import preact from "preact" with { type: "text" };
import hooks from "preact/hooks" with { type: "text" };
import uplot from "uplot/dist/uPlot.iife.min.js" with { type: "text" };
import uplotStyle from "uplot/dist/uPlot.min.css" with { type: "text" };
import healthStyle from "./page/health.css" with { type: "text" };
import icon from "./page/icon.svg" with { type: "text" };
import recordsStyle from "./page/records.css" with { type: "text" };
import style from "./page/style.css" with { type: "text" };
import * as sources from "./sources.ts";

const SCRIPT = "text/javascript";

const IMPORT_MAP = JSON.stringify({
  imports: { "preact": "./console/preact.js", "preact/hooks": "./console/hooks.js", "uplot": "./console/uplot.js" },
});

const PAGE = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Rivulet</title>
<link rel="icon" href="console/icon.svg">
<link rel="stylesheet" href="console/style.css">
<script type="importmap">${IMPORT_MAP}</script>
<script type="module" src="console/main.ts"></script>
<body><noscript>Rivulet's console needs JavaScript. For the HTTP API, see /openapi.json.</noscript></body>
</html>
`;

const POLICY = [
  "default-src 'none'",
  `script-src 'self' 'sha256-${createHash("sha256").update(IMPORT_MAP).digest("base64")}'`,
  "style-src 'self'",
  "img-src 'self'",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  // No string can become markup, even by a mistake in the page.
  "require-trusted-types-for 'script'",
  "trusted-types 'none'",
].join("; ");

const FILES = new Map<string, readonly [type: string, text: string]>([
  ["icon.svg", ["image/svg+xml", icon]],
  ["style.css", ["text/css", uplotStyle + style + healthStyle + recordsStyle]],
  ["preact.js", [SCRIPT, withoutSourceMap(preact)]],
  ["hooks.js", [SCRIPT, withoutSourceMap(hooks)]],
  // Its own module is not minified, and three times the size.
  ["uplot.js", [SCRIPT, `${uplot}\nexport default uPlot;`]],
  ...Object.entries(sources).map(([name, source]) => [`${name}.ts`, [SCRIPT, stripTypeScriptTypes(source)]] as const),
]);

export function pageReply(): Response {
  return reply("text/html", PAGE);
}

export function fileReply(name: string): Response | undefined {
  const file = FILES.get(name);
  return file && reply(...file);
}

function reply(type: string, text: string): Response {
  return new Response(text, {
    headers: {
      "content-type": `${type}; charset=utf-8`,
      "content-security-policy": POLICY,
      "x-frame-options": "DENY",
      "x-content-type-options": "nosniff",
      "referrer-policy": "same-origin",
      "cache-control": "no-cache",
    },
  });
}

function withoutSourceMap(script: string): string {
  return script.replace(/^\/\/# sourceMappingURL=.*/m, "");
}
