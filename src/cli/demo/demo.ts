// The demo command: sets the stage, plays the story, and cleans up however that ends.

import { constants } from 'node:os';
import { BelayError } from '../../core/errors.ts';
import { style } from '../chat/text.ts';
import { belayCommand, describeSteps } from '../next-steps.ts';
import { readerGone } from '../terminal/streams.ts';
import { ScriptedServer } from './model.ts';
import { Narrator } from './narrator.ts';
import { ScratchProject } from './scratch.ts';
import { playStory } from './story.ts';

/** Far longer than the demo takes on any machine, so reaching it means that something hangs. */
const TIMEOUT_MS = 120_000;

export async function demo(): Promise<number> {
  const stopper = new AbortController();
  const stop = (reason: number | Error) => () => stopper.abort(reason);
  // Every signal is caught, not only the first, so that a second Ctrl-C can't interrupt the clean-up.
  for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) process.on(name, stop(128 + constants.signals[name]));
  readerGone.addEventListener('abort', stop(0));
  setTimeout(stop(new BelayError('refused', 'The demo got stuck, and gave up after two minutes.')), TIMEOUT_MS);

  const { signal } = stopper;
  const context = {
    scratch: new ScratchProject(),
    model: new ScriptedServer(),
    narrator: new Narrator(signal),
    signal,
  };
  try {
    await context.narrator.announce(
      'Hand a task off, and come back to work that is checked, contained and reversible.',
      '\nThe model here is scripted, to go wrong on cue. The commands and their output are real.',
    );
    await playStory(context);
  } catch (error) {
    // Node wraps the reason for an aborted wait in an AbortError, so the error to show is its cause.
    if (!signal.aborted) throw error instanceof Error && error.cause instanceof BelayError ? error.cause : error;
    if (typeof signal.reason !== 'number') throw signal.reason;
    context.narrator.print('');
    return signal.reason;
  } finally {
    await context.scratch.remove();
    context.model.close();
  }

  const steps = [
    {
      label: 'With no key, on a model that runs on this machine',
      command: `${belayCommand('run')} "Your task" --model local`,
    },
    { label: "With a provider's key, which the chat asks for", command: belayCommand('chat') },
  ];
  context.narrator.print('', style.bold('Now a task of your own.'), ...describeSteps(steps, style));
  return 0;
}
