// `belay td install`: saves the pairing, and writes the script that installs the bridge in a project.
import { randomBytes } from 'node:crypto';
import { mkdir, realpath } from 'node:fs/promises';
import { homedir } from 'node:os';
import { dirname, resolve, sep } from 'node:path';
import type { PluginAction } from '../core/ports/target.ts';
import { writeAtomically } from '../system/atomic-write.ts';
import { sha256 } from '../util/hash.ts';
import { bridgeSource, pairingPath, portOf, readPairing } from './client.ts';

const DEFAULT_PORT = 9986;

const STEPS = `In TouchDesigner, open your project and then Dialogs > Textport and DATs. Paste this line there, press Enter,
and save the project. To check it: belay td doctor`;

/** Reuses an existing token, so that projects that already have the bridge keep working. */
export async function install(home: string, givenPort: unknown): ReturnType<PluginAction['run']> {
  const earlier = readPairing(home);
  const port = portOf(givenPort, earlier?.port ?? DEFAULT_PORT);
  const token = earlier?.token ?? randomBytes(32).toString('hex');
  const { installer, modules, version } = bridgeSource();
  const settings = { version, tokenHash: sha256(token), home: withTilde(resolve(home)) };
  const payload = JSON.stringify({ modules, port, settings });

  const folder = dirname(pairingPath(home));
  const script = resolve(folder, 'install.py');
  await mkdir(folder, { recursive: true, mode: 0o700 });
  await writeAtomically(pairingPath(home), Buffer.from(`${JSON.stringify({ token, port })}\n`), { mode: 0o600 });
  await writeAtomically(script, Buffer.from(`${installer}\n\ninstall(${pythonLiteral(payload)})\n`), { mode: 0o600 });
  // For the Start Chat button. TouchDesigner isn't started from a shell, so its PATH may not lead to Node or Belay.
  const command = [process.execPath, await realpath(process.argv[1] as string)];
  await writeAtomically(resolve(folder, 'launch.json'), `${JSON.stringify(command)}\n`, { mode: 0o600 });
  const output = `exec(open(${pythonLiteral(script.replaceAll(sep, '/'))}, encoding="utf-8").read(), {})`;
  return { remarks: STEPS, output, exitCode: 0 };
}

/** Keeps the user's name out of a project that may be shared. */
function withTilde(path: string): string {
  return path.startsWith(homedir() + sep) ? `~${path.slice(homedir().length)}` : path;
}

/** A Python string literal in pure ASCII, which survives any terminal and clipboard. */
function pythonLiteral(text: string): string {
  const escaped = (char: string): string => `\\U${char.codePointAt(0)?.toString(16).padStart(8, '0')}`;
  return JSON.stringify(text).replace(/[^ -~]/gu, escaped);
}
