/** The most that Deno's HTTP server can do: it reads each body and answers. */
Deno.serve({ hostname: "127.0.0.1", port: 0, onListen: ({ port }) => console.log(port) }, async (request) => {
  await request.bytes();
  return new Response("{}\n");
});
