// `belay td doctor`: tests Belay's assumptions about TouchDesigner's API in the project that is open.
import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { PluginAction } from '../core/ports/target.ts';
import { oneLine } from '../util/text.ts';
import { type BridgeClient, type BridgeConnection, connectionFor, createClient, failAsUnavailable } from './client.ts';
import { macroSelfTests } from './macros.ts';
import type { BridgeFinding } from './protocol.ts';

const POLL_MS = 100;
/** Long enough for a few frames of a slow project. */
const LOOP_MS = 500;

export async function doctor(home: string): ReturnType<PluginAction['run']> {
  const connection = connectionFor(home);
  const client = clientOf(connection);
  const scratch = `/belay_doctor_${randomBytes(3).toString('hex')}`;
  const macros = macroSelfTests(scratch);
  const { app, findings } = await client('doctor', { scratch, macros });
  for (const macro of macros.filter(({ id }) => id === 'feedback_loop')) {
    const { cooks } = await client('doctor_start_loop', { scratch, macro });
    await sleep(LOOP_MS);
    findings.push(await client('doctor_check_loop', { scratch, cooks }));
  }
  findings.push(...(await checkWhilePaused(client, connection)));

  const failed = findings.filter(({ holds }) => !holds).length;
  const lines = findings.map(
    ({ title, holds, seen }) => `${holds ? 'ok  ' : 'FAIL'} ${title}${seen && ` (${oneLine(seen, 400)})`}`,
  );
  const summary = `${findings.length - failed} of ${findings.length} hold. Please send this report to Belay's issue tracker.`;
  return {
    output: [`${app}, bridge ${connection.version}`, '', ...lines, '', summary].join('\n'),
    exitCode: failed > 0 ? 1 : 0,
  };
}

async function checkWhilePaused(client: BridgeClient, connection: BridgeConnection): Promise<BridgeFinding[]> {
  const { wasPlaying, pauseMs } = await client('pause', {});
  const isPlaying = (): Promise<boolean | undefined> =>
    clientOf({ ...connection, timeoutMs: pauseMs })('hello', {}).then(
      ({ playing }) => playing,
      () => undefined,
    );
  const answers = { title: 'The bridge answers while the timeline is paused', holds: (await isPlaying()) === false };
  if (!wasPlaying) return [{ ...answers, seen: 'it was paused already' }];

  const deadline = Date.now() + pauseMs + connection.timeoutMs;
  while (!(await isPlaying()) && Date.now() < deadline) await sleep(POLL_MS);
  const holds = (await isPlaying()) === true;
  return [
    { ...answers, seen: '' },
    { title: 'The timeline plays again', holds, seen: holds ? '' : 'start it with the space bar' },
  ];
}

function clientOf(connection: BridgeConnection): BridgeClient {
  // Warnings are dropped, since the client also throws each of them.
  return failAsUnavailable(createClient(connection, () => {}));
}
