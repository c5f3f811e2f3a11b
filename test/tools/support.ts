import { join } from 'node:path';
import { type AgentOptions, createAgent, memory, skills, workspace } from '../../src/index.ts';
import { scriptedModel } from '../../src/testing/index.ts';
import { scratch } from '../support/scratch.ts';

type Files = Parameters<typeof scratch>[0];

export const use = (tool: string, args: unknown = {}) => ({ tool, args });
export const note = (type: string, text: string) => `---\ntype: ${type}\n---\n${text}\n`;

/** An agent with memory and skills. `files` begin with `home/` or `work/`. */
export function knowing(files: Files = {}, options: Partial<AgentOptions> = {}) {
  const root = scratch({ 'work/.keep': '', ...files });
  const [home, dir] = [join(root, 'home'), join(root, 'work')];

  /** Runs a task in which the model makes each of `steps` in turn: a call, or a function that gives one. */
  async function run(task: string, steps: (ReturnType<typeof use> | (() => ReturnType<typeof use>))[] = [], more = {}) {
    const replies = steps.map((step) => () => ({ calls: [typeof step === 'function' ? step() : step] }));
    const model = scriptedModel([...replies, 'Done.']);
    const tools = [memory(), skills()];
    const agent = createAgent({
      model,
      home,
      tools,
      target: workspace({ dir }),
      loopGuard: false,
      ...options,
      ...more,
    });
    const started = agent.run(task);
    const warnings: string[] = [];
    for await (const event of started) if (event.type === 'warning') warnings.push(event.message);
    const { outcome } = await started.result;
    const [first] = model.requests;
    const message = first?.messages[0]?.text ?? '';
    return {
      outcome,
      warnings,
      message,
      system: first?.system ?? '',
      tools: first?.tools ?? [],
      results: model.requests.slice(1).map(({ lastResult }) => lastResult),
      recalled: [...message.matchAll(/<belay-memory>.*\n\w+ "(.*?)"/g)].map(([, name]) => name),
    };
  }

  return { root, home, dir, run };
}
