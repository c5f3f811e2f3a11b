// The flags that several commands share, and how their values are read.
import { type Command, InvalidArgumentError, Option } from 'commander';
import type { Flags } from '../app/settings/validate.ts';
import { flagName, GROUPS, type Key, SETTINGS } from '../core/settings.ts';

export function addResumeFlags(command: Command): void {
  command
    .option('--retry', 'go on with a run that failed')
    .addOption(new Option('--approve', 'approve the calls that the run waits on').conflicts('deny'))
    .addOption(new Option('--always', 'approve them, and save a rule for this project').conflicts('deny'))
    .option('--deny', 'deny those calls, or decline the question')
    .option('--answer <text>', 'answer the question, or tell the model something')
    .addOption(new Option('--trust').hideHelp());
  addSettings(addFleetFlags(command), (key) => key !== 'attach');
}

export function addFleetFlags(command: Command): Command {
  return command
    .option('--temporal <address>', 'leave the work to workers, at this host:port')
    .option('--task-queue <name>', "the workers' queue (default: belay)");
}

export function addSettings(command: Command, applies: (key: Key) => boolean): void {
  for (const [heading, keys] of Object.entries(GROUPS)) {
    for (const key of keys.filter((name) => SETTINGS[name].flag && applies(name))) {
      command.addOption(optionFor(key).helpGroup(heading));
      const off = SETTINGS[key].flag?.off;
      if (off) command.addOption(new Option(flagName(key).replace('--', '--no-'), off).helpGroup(heading));
    }
  }
}

export function optionFor(key: Key): Option {
  const { value, help, repeats } = SETTINGS[key].flag ?? {};
  const option = new Option(value ? `${flagName(key)} <${value}>` : flagName(key), help);
  return repeats ? option.argParser((item, earlier: string[] = []) => [...earlier, item]) : option;
}

/** Leaves out commander's defaults, which would hide the settings of files. */
export function givenFlags(command: Command): Flags {
  return Object.fromEntries(
    Object.entries(command.opts()).filter(([name]) => command.getOptionValueSource(name) === 'cli'),
  );
}

export function step(text: string): number {
  if (!/^\d{1,15}$/.test(text)) throw new InvalidArgumentError('It must be the number of a step, such as 3.');
  return Number(text);
}

export function runNumber(text: string): number {
  if (!/^[1-9]\d{0,14}$/.test(text)) throw new InvalidArgumentError('It must be the number of a run. The first is 1.');
  return Number(text);
}

export function port(text: string): number {
  if (!/^\d{1,5}$/.test(text) || Number(text) > 65_535) throw new InvalidArgumentError('It must be from 0 to 65535.');
  return Number(text);
}

export function days(text: string): number {
  if (!/^\d{0,9}\.?\d{1,9}$/.test(text)) throw new InvalidArgumentError('It must be a number of days, such as 30.');
  return Number(text);
}
