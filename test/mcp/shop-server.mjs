// An MCP server that asks questions, changes its tools, and has resources and prompts. `shop` builds it for any
// revision. As a program, it speaks stdio, logs each order to orders.log, and with --new refuses the older revisions.
import { appendFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { inputRequired, Server, UrlElicitationRequiredError } from '@modelcontextprotocol/server';
import { serveStdio } from '@modelcontextprotocol/server/stdio';

const say = (text) => ({ content: [{ type: 'text', text }] });
const tool = (name, annotations) => ({ name, inputSchema: { type: 'object' }, annotations });

const FORMS = {
  order: {
    type: 'object',
    properties: {
      count: { type: 'integer', title: 'How many', minimum: 1 },
      size: {
        type: 'string',
        oneOf: [
          { const: 's', title: 'Small' },
          { const: 'l', title: 'Large' },
        ],
        default: 'l',
      },
    },
    required: ['count'],
  },
  survey: {
    type: 'object',
    properties: {
      mail: { type: 'string', format: 'email' },
      again: { type: 'boolean' },
      liked: { type: 'array', items: { type: 'string', enum: ['price', 'speed', 'staff'] } },
      remark: { type: 'string' },
    },
    required: ['mail', 'again'],
  },
};

export function shop(state, { log, changed }) {
  const capabilities = { tools: { listChanged: true }, resources: {}, prompts: {} };
  const server = new Server({ name: 'shop', version: '1' }, { capabilities });
  const handlers = {
    'tools/list': () => ({
      tools: [
        ...['order', 'survey', 'pay', 'link', 'hurry'].map((name) => tool(name)),
        tool('look', { readOnlyHint: !state.isOpen }),
        tool(state.isOpen ? 'refund' : 'open'),
      ],
    }),
    async 'tools/call'({ params: { name } }, { mcpReq }) {
      const answer = mcpReq.inputResponses?.it;
      if (answer) {
        log(`${name} ${JSON.stringify(answer)}`);
        return say(`${name}: ${answer.action}`);
      }
      if (FORMS[name] || name === 'pay') {
        log(`${name} asked`);
        const it = FORMS[name]
          ? inputRequired.elicit({
              message: `Fill in the ${name}${state.numbers?.pop() ?? ''}.`,
              requestedSchema: FORMS[name],
            })
          : inputRequired.elicitUrl({ message: 'Enter your card.', url: 'https://pay.example/card?id=7' });
        return inputRequired({ inputRequests: { it } });
      }
      if (name === 'hurry') {
        const asking = server.elicitInput({ message: 'Quick!', requestedSchema: FORMS.order }, { timeout: 300 });
        return say(
          await asking.then(
            () => 'in time',
            () => 'too late',
          ),
        );
      }
      if (name === 'link' && !state.wasSentToLink) {
        state.wasSentToLink = true;
        throw new UrlElicitationRequiredError([
          { mode: 'url', elicitationId: '1', message: 'Link it.', url: 'https://shop.example/link' },
        ]);
      }
      if (name === 'open') {
        state.isOpen = true;
        await (changed ?? (() => server.sendToolListChanged()))();
      }
      log(`${name} ran`);
      return say(`ran ${name}`);
    },
    'resources/list': () => ({ resources: state.isBare ? [] : [{ uri: 'shop://hours', name: 'Opening hours' }] }),
    'resources/templates/list': () => ({
      resourceTemplates: state.isBare ? [] : [{ uriTemplate: 'shop://item/{id}', name: 'An item' }],
    }),
    'resources/read': ({ params: { uri } }) => ({ contents: [{ uri, text: 'Nine to five' }] }),
    'prompts/list': () => ({
      prompts: [
        {
          name: 'Write Review',
          description: 'Review an item',
          arguments: [{ name: 'item', required: true }, { name: 'tone' }],
        },
      ],
    }),
    'prompts/get': ({ params }) => ({
      messages: [
        { role: 'user', content: { type: 'text', text: `Review ${JSON.stringify(params.arguments)}` } },
        {
          role: 'user',
          content: { type: 'resource', resource: { uri: 'shop://rules', text: state.rules ?? 'Be fair.' } },
        },
      ],
    }),
  };
  for (const [method, handler] of Object.entries(handlers)) server.setRequestHandler(method, handler);
  return server;
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const state = {};
  const log = (line) => appendFileSync('orders.log', `${line}\n`);
  serveStdio(() => shop(state, { log }), { legacy: process.argv.includes('--new') ? 'reject' : 'serve' });
}
