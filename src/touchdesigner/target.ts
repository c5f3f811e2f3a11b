// Opens TouchDesigner as a target.

import { realpathSync, statSync } from 'node:fs';
import * as z from 'zod';
import { BelayError, checkOptionsOf, ToolError } from '../core/errors.ts';
import type { Change, Target, TargetHost, UndoReport } from '../core/ports/target.ts';
import { secretsIn } from '../core/secrets.ts';
import { childEnvironment } from '../exec/environment.ts';
import { localExecutor } from '../exec/local.ts';
import { runShell } from '../exec/shell.ts';
import { EnvFiles } from '../system/env-files.ts';
import { type BridgeClient, connectionFor, createClient, failAsUnavailable } from './client.ts';
import { changesIn, netChanges, operatorPathOf, storeResponse, withoutRoot } from './history.ts';
import type { TouchDesignerOptions } from './index.ts';
import type { BridgeRules } from './protocol.ts';
import { toolsFor } from './tools.ts';
import { transactOnBridge } from './transaction.ts';

const OPTIONS = z
  .strictObject({
    dir: z.string(),
    port: z.number(),
    timeout: z.number(),
    protect: z.array(z.string()),
    rollback: z.boolean(),
    passEnv: z.array(z.string()),
  } satisfies Record<keyof TouchDesignerOptions, z.ZodType>)
  .partial();

export function openTarget(host: TargetHost, options: TouchDesignerOptions): Target {
  checkOptionsOf('touchdesigner', OPTIONS, options);
  const { dir = '.', protect = [], rollback = true, passEnv } = options;
  if (!statSync(dir, { throwIfNoEntry: false })?.isDirectory()) {
    throw new BelayError('usage', `Can't run checks and hooks in "${dir}" (--dir): it is not a folder.`);
  }
  const location = realpathSync.native(dir);
  const connection = connectionFor(host.home, options);
  const client = createClient(connection, host.warn);
  const strictClient = failAsUnavailable(client);
  const rules = { protect: protect.filter(Boolean), rollback };
  const { blobs, redactor } = host;
  redactor.learn(secretsIn([['token', connection.token]]));
  const envFiles = new EnvFiles([location], host);
  envFiles.search();

  return {
    name: 'touchdesigner',
    location,
    protect: rules.protect,
    tools: toolsFor(client, host.home),
    instructions: async () => instructionsFor(rules),
    transact: (batch) => transactOnBridge(client, host, rules, batch),
    regressions: async (changes) =>
      strictClient('regressions', { changes: await netChanges(blobs, changes), ...rules }),
    async fingerprints(paths, earlier) {
      const found = await strictClient('fingerprints', {
        paths: paths.map((path) => `/${path}`),
        earlier: paths.map((path) => earlier?.[path] ?? ''),
      });
      return Object.fromEntries(paths.map((path, at) => [path, found[at] ?? '']));
    },
    diff: async (changes) =>
      redactor.redact((await import('./diff.ts')).diffOperators(await netChanges(blobs, changes))),
    undo: (changes, confirm, id) => undo(strictClient, host, changes, confirm, id),
    runCommand: (command) =>
      runShell(command, {
        executor: localExecutor,
        cwd: location,
        env: childEnvironment(host.secretVariables, passEnv),
        redactor,
        findSecrets: () => envFiles.search(),
      }),
    within() {
      throw new ToolError('In TouchDesigner every agent works on the whole project. Leave out dir.');
    },
  };
}

async function undo(
  client: BridgeClient,
  { blobs }: TargetHost,
  stored: readonly Change[],
  confirm: Parameters<Target['undo']>[1],
  id: string | undefined,
): Promise<UndoReport> {
  const net = await netChanges(blobs, stored);
  const scripted = net.filter((change) => change.scripted).map((change) => withoutRoot(operatorPathOf(change)));
  const chosen = new Set(scripted.length > 0 ? await confirm(scripted) : []);
  const changes = net.filter((change) => !change.scripted || chosen.has(withoutRoot(operatorPathOf(change))));
  const reason = 'It changed while a script ran, and reverting it was not confirmed.';
  const declined = scripted.filter((path) => !chosen.has(path)).map((path) => ({ path, reason }));
  if (changes.length === 0) return { changes: [], conflicts: declined };
  // Check first that TouchDesigner responds. A frozen one would run the undo later, when Belay can't record it.
  await client('hello', {});
  const response = await client('undo', { changes, id });
  const conflicts = response.conflicts.map((conflict) => ({ ...conflict, path: withoutRoot(conflict.path) }));
  return {
    changes: changesIn(await storeResponse(blobs, response), response.changes),
    conflicts: [...conflicts, ...declined],
  };
}

const INSTRUCTIONS = `You work in the project that is open in TouchDesigner, through the td_ tools. You have no file tools and no \
shell. An artist may be working in it at the same time, or running a show.
- Inspect first, then build, then check td_get_errors, then look with td_screenshot or td_analyze_frame: no errors doesn't mean a picture.
- Paths are absolute, as in /project1/noise1. Don't guess type or parameter names: td_operator_help lists them.
- Use td_macro where one fits. Put a whole build in one tool_batch: it is one transaction, and one Ctrl-Z for the artist.
- Prefer any other tool to td_exec_python, which needs approval and is never reverted.
- Never switch on an output to hardware or a recording, and never save, unless you were asked to.`;

const ROLLBACK_INSTRUCTIONS = `A batch that leaves Python, an expression or GLSL that doesn't parse or compile is reverted whole. Give \
allow_errors only for a step that you will mend next. Other errors and warnings are reported and stay: read them.`;

function instructionsFor({ protect, rollback }: BridgeRules): string {
  return [
    INSTRUCTIONS,
    rollback ? ROLLBACK_INSTRUCTIONS : 'Nothing is reverted in this run, so mend what you break.',
    ...(protect.length > 0 ? [`These operators are protected, and must not change: ${JSON.stringify(protect)}`] : []),
  ].join('\n\n');
}
