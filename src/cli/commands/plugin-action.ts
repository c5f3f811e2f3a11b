import { defaultHome } from '../../api/home.ts';
import type { Flags } from '../../app/settings/validate.ts';
import type { PluginAction } from '../../core/ports/target.ts';
import { stripControls } from '../terminal/sanitize.ts';
import { note, print } from '../terminal/streams.ts';

export async function runAction(action: PluginAction, flags: Flags): Promise<number> {
  const { output, remarks, exitCode } = await action.run(defaultHome(process.env), flags);
  if (remarks) note(stripControls(remarks), '');
  print(stripControls(output));
  return exitCode;
}
