// An agent on the public API, in a folder and a home of its own.
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFinished, vi } from 'vitest';
import { z } from 'zod';
import { createAgent, defineTool, workspace } from '../../src/index.ts';
import { startProvider } from '../support/provider.ts';
import { scratch } from '../support/scratch.ts';

export async function served(script, { files = {}, env = {}, ...options } = {}) {
  const provider = await startProvider(script);
  for (const [name, value] of Object.entries({ ...provider.env, ...env })) vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());
  const dir = scratch(files);
  const home = scratch();
  const agent = (more = {}) =>
    createAgent({ model: 'openai/main', target: workspace({ dir }), allow: ['*'], home, ...options, ...more });
  return {
    dir,
    home,
    agent,
    provider,
    requests: provider.requests,
    run: (more = {}, task = 'Do the job.') => finished(agent(more).run(task, { session: 's' })),
    resume: (decisions = {}, more = {}) => finished(agent(more).resume('s', decisions)),
    inspect: (decisions = {}, more = {}) => agent(more).inspect('s', decisions),
    read: (name) => (existsSync(join(dir, name)) ? readFileSync(join(dir, name), 'utf8') : undefined),
  };
}

/** The result, with the run's events beside it. */
export async function finished(run) {
  const events = [];
  for await (const event of run) events.push(event);
  return { ...(await run.result), events, only: (type) => events.filter((event) => event.type === type) };
}

/** The options that approve whatever the session waits for. */
export const approval = async (agent, session) => (await agent.inspect(session)).request.actions[0].resume;

/** A tool that keeps the calls that it gets. */
export function spy(name, more = {}) {
  const seen = [];
  const tool = defineTool({
    name,
    description: `The ${name} tool.`,
    input: z.object({ id: z.string().optional() }),
    ...more,
    run(input, call) {
      seen.push({ ...input, ...call });
      return more.run ? more.run(input, call, seen.length) : `${name} ${input.id ?? 'done'}`;
    },
  });
  return Object.assign(tool, { seen });
}

export const together = (...calls) => ({ calls: calls.map(([tool, args = {}]) => ({ tool, args })) });
export const resultsOf = (request) => request.messages.filter(({ role }) => role === 'tool').map(({ text }) => text);
export const statusBlockOf = (request) =>
  request.messages.flatMap(({ text }) => text.match(/<belay-status>[\s\S]*?<\/belay-status>/g) ?? []).at(-1);
export const never = () => new Promise(() => {});

export const PNG = Buffer.from(
  '89504e470d0a1a0a0000000d49484452000000010000000108000000003a7e9b550000000a49444154789c636000000002000148afa4710000000049454e44ae426082',
  'hex',
);
