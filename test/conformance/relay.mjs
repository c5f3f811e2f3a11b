// The suite starts this as its client. It passes the scenario's server to the test, and exits as Belay's run did.
const response = await fetch(process.env.TEST_URL, {
  method: 'POST',
  body: JSON.stringify({ url: process.argv[2], context: JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? '{}') }),
});
process.exit(response.ok ? 0 : 1);
