// A whole refund service. Customers chat with it through the AI SDK's `useChat`, and staff approve refunds through a
// webhook. It keeps nothing in memory, so it can be killed at any moment, or run as several processes.
//
// service-demo.ts starts it, and plays everyone else.
import { serve } from '@hono/node-server';
import { BasicTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-base';
import { BelayError, createAgent, defineTool } from 'belay-agent';
import { Hono } from 'hono';
import { bearerAuth } from 'hono/bearer-auth';
import { HTTPException } from 'hono/http-exception';
import { z } from 'zod';
import { modelOr, spansToParent } from './support.ts';

const env = z.object({ DATA_DIR: z.string(), PAYMENTS_URL: z.url(), STAFF_TOKEN: z.string() }).parse(process.env);

type Customer = { customer: string };

const refund = defineTool({
  name: 'refund',
  description: "Refund one of the customer's orders.",
  input: z.object({ order: z.int() }),
  effect: 'idempotent', // the payment provider pays once per key, so a call that was cut off can run again
  key: ({ order }, { context }: { context: Customer }) => `${context.customer}/${order}`,
  async run({ order }, { context, idempotencyKey, signal }) {
    const body = JSON.stringify({ customer: context.customer, order });
    const headers = { 'idempotency-key': idempotencyKey };
    const response = await fetch(env.PAYMENTS_URL, { method: 'POST', headers, body, signal });
    if (!response.ok) throw new Error(`The payment provider answered ${response.status}.`);
    return 'Refunded.';
  },
});

const agent = createAgent({
  model: modelOr([
    ({ lastResult }) =>
      lastResult
        ? 'Your money is on its way.'
        : { text: 'I will ask.', calls: [{ tool: 'refund', args: { order: 17 } }] },
  ]),
  instructions: "You handle a shop's refunds. Our staff approve each one.",
  tools: [refund],
  home: env.DATA_DIR,
  // Use your OTLP exporter here.
  tracer: new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(spansToParent)] }).getTracer('refunds'),
});

// A session is named CUSTOMER_CHAT, so that nobody reaches another's chat, and its name gives its context.
const contextOf = (session: string): Customer => ({ customer: session.slice(0, session.indexOf('_')) });

const app = new Hono();

app.on(['GET', 'POST'], '/api/chat/*', (c) => {
  const customer = c.req.header('x-customer'); // stands in for your login
  if (!customer?.match(/^[a-z0-9]{1,20}$/)) return c.text('Sign in first.', 401);
  return agent.respond(c.req.raw, {
    context: { customer },
    session: (chat) => `${customer}_${chat}`,
    mayApprove: false,
  });
});

app.use('/staff/*', bearerAuth({ token: env.STAFF_TOKEN }));

app.get('/staff/approvals', async (c) => {
  const waiting = [];
  for (const { session } of await agent.sessions({ state: 'paused' })) {
    const { request } = await agent.inspect(session, { context: contextOf(session) });
    for (const { id, tool, args } of request?.calls ?? []) waiting.push({ session, id, tool, args });
  }
  return c.json(waiting);
});

const decision = z.object({ session: z.string(), id: z.string(), approved: z.boolean() });

// The answer names its call, so a webhook that is delivered twice approves nothing new.
app.post('/staff/webhook', async (c) => {
  const { data } = decision.safeParse(await c.req.json().catch(() => null));
  if (!data) return c.text('Expected { session, id, approved }.', 400);
  const answer = data.approved ? { approve: [data.id] } : { deny: [data.id] };
  const { outcome } = await agent.resume(data.session, { ...answer, context: contextOf(data.session) }).result;
  return c.text(outcome);
});

app.onError((error, c) => {
  if (error instanceof HTTPException) return error.getResponse();
  // The session is running, so the sender should try again later.
  if (error instanceof BelayError && error.code === 'refused') return c.text(error.message, 409);
  console.error(error);
  return c.text('Something went wrong.', 500);
});

// Finish what the last process was doing when it died.
for (const { session } of await agent.sessions({ state: 'interrupted' })) {
  agent.resume(session, { context: contextOf(session) }).result.catch(console.error);
}

serve({ fetch: app.fetch, hostname: '127.0.0.1', port: 0 }, ({ port }) => process.send?.({ port }));
