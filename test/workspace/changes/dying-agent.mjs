// Runs one batch, and is killed at the given point of it.
import { pathToFileURL } from 'node:url';

const { dist, dir, home, calls, point } = JSON.parse(process.argv[2]);
const { createAgent, workspace } = await import(pathToFileURL(`${dist}/index.js`));
const { scriptedModel } = await import(pathToFileURL(`${dist}/testing.js`));

process.env.AGENT_PID = String(process.pid);
const reach = (here) => here === point && process.kill(process.pid, 'SIGKILL');

function mortal(batch) {
  const overrides = {
    async note(value) {
      await batch.note(value);
      reach(`${value.kind} noted`);
    },
    async run() {
      const begun = await batch.run();
      reach('calls run');
      return begun;
    },
  };
  return new Proxy(batch, { get: (_, key) => overrides[key] ?? batch[key] });
}

const target = {
  async open(host) {
    const real = await workspace({ dir }).open(host);
    const transact = (batch) => real.transact(mortal(batch)).finally(() => reach('report made'));
    return { ...real, transact };
  },
};
const hooks = { beforeTool: [({ args }) => void reach(`before ${args.path}`)] };
const agent = createAgent({ model: scriptedModel([{ calls }]), target, hooks, home, store: 'file', allow: ['*'] });
await agent.run('Work.', { session: 's' }).result;
