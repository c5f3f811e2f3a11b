import { cli, until } from '../support/cli.ts';
import { startProvider } from '../support/provider.ts';
import { clientOf } from './client.ts';

export const MODEL = ['--model', 'openai/main'];

export const PNG = Buffer.from(
  'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==',
  'base64',
);

/** A workspace, a home and a scripted model. `serve` starts the real command there, as often as a test likes. */
export async function world(script: Parameters<typeof startProvider>[0] = [], options: Parameters<typeof cli>[0] = {}) {
  const provider = await startProvider(script);
  const belay = cli({ url: provider.url, ...options });
  return { ...belay, provider, serve: (flags = MODEL, cwd = belay.dir) => serveIn(belay, flags, cwd) };
}

export async function serveIn({ start }: Pick<ReturnType<typeof cli>, 'start'>, flags: string[], cwd?: string) {
  const job = start(['serve', '--port', '0', ...flags], cwd ? { cwd } : {});
  await until('the link', () => job.stdout.includes('\n') || job.code !== undefined);
  if (job.code !== undefined) throw new Error(job.stderr);
  return { ...clientOf(job.stdout.trim()), job };
}

/** Holds a scripted reply back until the test opens it. */
export function gate() {
  let open = () => {};
  const opened = new Promise<void>((resolve) => {
    open = resolve;
  });
  return { open, wait: () => opened };
}
