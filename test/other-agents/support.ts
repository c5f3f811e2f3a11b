// A `belay` whose runs go to the scripted ACP agent.
import { copyFileSync, existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { cli } from '../support/cli.ts';

export function withAgent(script: object, options: Parameters<typeof cli>[0] = {}) {
  const belay = cli(options);
  const folder = join(belay.root, 'the agent');
  mkdirSync(folder);
  copyFileSync(join(import.meta.dirname, 'scripted-agent.mjs'), join(folder, 'agent.mjs'));
  const setScript = (next: object) => writeFileSync(join(folder, 'script.json'), JSON.stringify(next));
  setScript(script);
  const read = (name: string) => {
    const path = join(belay.dir, name);
    return existsSync(path) ? readFileSync(path, 'utf8') : undefined;
  };
  const received = () =>
    (read('../the agent/received') ?? '').split('\n').flatMap((line) => (line ? JSON.parse(line) : []));
  const command = `"${process.execPath}" "${folder}/agent.mjs" "${folder}"`;
  return {
    ...belay,
    folder,
    command,
    setScript,
    read,
    received,
    methods: () => received().flatMap(({ method }) => method?.replace('session/', '') ?? []),
    prompts: (): string[] =>
      received().flatMap(({ params }) => params?.prompt?.map(({ text }: { text: string }) => text).join('') ?? []),
    begin: (...flags: string[]) => belay.start(['run', 'Do the job.', '--agent', command, '--session', 's', ...flags]),
  };
}
