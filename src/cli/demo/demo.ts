import { constants } from 'node:os';
import { BelayError } from '../../core/errors.ts';
import { style } from '../chat/text.ts';
import { belayCommand, describeSteps } from '../next-steps.ts';
import { readerGone } from '../terminal/streams.ts';
import { ScriptedServer } from './model.ts';
import { Narrator } from './narrator.ts';
import { ScratchProject } from './scratch.ts';
import { playStory } from './story.ts';

/** Far longer than it takes on any machine: past this, something hangs. */
const PATIENCE_MS = 120_000;

export async function demo(): Promise<number> {
  const stopper = new AbortController();
  const stop = (reason: number | Error) => () => stopper.abort(reason);
  // Every signal is caught, not only the first, so that nothing cuts the cleaning up short.
  for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) process.on(name, stop(128 + constants.signals[name]));
  readerGone.addEventListener('abort', stop(0));
  setTimeout(stop(new BelayError('refused', 'The demo got stuck, and gave up after two minutes.')), PATIENCE_MS);

  const { signal } = stopper;
  const stage = { scratch: new ScratchProject(), model: new ScriptedServer(), narrator: new Narrator(signal), signal };
  try {
    await stage.narrator.announce(
      'Belay is an LLM agent that you can walk away from.',
      '\nThe model in this demo is scripted, to go wrong on cue. The rest is real:' +
        '\nthe runtime, the files, the crash. Each result is checked as it happens.',
    );
    await playStory(stage);
  } catch (error) {
    // A wait that was aborted has the reason as its cause.
    if (!signal.aborted) throw error instanceof Error && error.cause instanceof BelayError ? error.cause : error;
    if (typeof signal.reason !== 'number') throw signal.reason;
    stage.narrator.print('');
    return signal.reason;
  } finally {
    await stage.scratch.remove();
    stage.model.close();
  }

  const steps = [
    {
      label: 'With no key, on a model that runs on this machine',
      command: `${belayCommand('run')} "Your task" --model local`,
    },
    { label: "With a provider's key, which the chat asks for", command: belayCommand('chat') },
  ];
  stage.narrator.print('', style.bold('Now a task of your own.'), ...describeSteps(steps, style));
  return 0;
}
