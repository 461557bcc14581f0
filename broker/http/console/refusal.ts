/** What a browser shows in place of the console. It stands alone, since the console's files would be refused too. */
import { createHash } from "node:crypto";

const STYLE = ":root{color-scheme:light dark}body{max-width:32rem;margin:20vh auto;padding:0 1.5rem;" +
  "font:1rem/1.5 system-ui,sans-serif;overflow-wrap:anywhere}h1{font-size:1.5rem}";
const POLICY = `default-src 'none'; style-src 'sha256-${createHash("sha256").update(STYLE).digest("base64")}'; ` +
  "frame-ancestors 'none'";
const LOGIN_ADVICE = "No login was given, or the name or password is wrong. Until a node has joined its cluster, " +
  "only the configured admin can log in";

/** Keeps the status and the headers, so that the browser still asks for a password. */
export async function refusalPage(refusal: Response): Promise<Response> {
  const { status } = refusal;
  const [title, reason]: string[] = status === 401
    ? ["Log in to see this console", LOGIN_ADVICE]
    : ["The console cannot be opened", (await refusal.json()).message];
  const page = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>${title} · Rivulet</title>
<style>${STYLE}</style>
<h1>${title}</h1>
<p>${reason.replace(/[&<>]/g, (sign) => `&#${sign.charCodeAt(0)};`)}.</p>
<p><a href="">Try again</a></p>
</html>
`;
  const headers = new Headers(refusal.headers);
  headers.delete("content-length");
  headers.set("content-type", "text/html; charset=utf-8");
  headers.set("content-security-policy", POLICY);
  return new Response(page, { status, headers });
}
