// The write tool: creates a file, or replaces all of one.

import * as z from 'zod';
import type { Tool } from '../../core/ports/tool.ts';
import { REDACTED, type Redactor } from '../../core/redaction.ts';
import { withLineEndsOf } from '../../system/line-endings.ts';
import type { WriteGuards } from '../changes/guards.ts';
import { requireNoOmission } from '../files/omissions.ts';
import { withSecretsOf } from '../files/placeholders.ts';
import { secretFinder } from '../printed-secrets.ts';
import type { WorkspaceScope } from '../scope.ts';
import { encodingArgument, lenientInput } from './arguments.ts';
import { type ExistingFile, fileChange, type Revised, requireWithinLimit } from './file-change.ts';

const schema = z.object({
  path: z.string(),
  content: z.string().describe('The whole text of the file.'),
  encoding: encodingArgument,
  allow_errors: z.boolean().optional().describe("Keep the file even if it doesn't parse."),
});
type Input = z.infer<typeof schema>;

export function writeTool(scope: WorkspaceScope, guards: WriteGuards): Tool<Input> {
  return {
    name: 'write',
    brief: 'Create a file, or replace all of one.',
    description:
      'Create a file, with its folders, or replace all of one. An existing file keeps its encoding and line ends.\n' +
      'Example: {"path": "src/one.ts", "content": "export const one = 1;\\n"}\n' +
      'Whatever content leaves out is lost, so never write "rest unchanged". To change a part, use edit.',
    ...lenientInput(schema),
    ...fileChange<Input>(scope, guards, {
      verb: 'write',
      revise: (input, old, shown) => revise(input, old, shown, scope.host.redactor),
    }),
  };
}

function revise({ content }: Input, old: ExistingFile | undefined, shown: string, redactor: Redactor): Revised {
  requireWithinLimit(content.length, 'The content is');
  if (!old) return { text: content, report: `Created ${shown}.` };
  const body = old.encoding?.bom.length ? content.replace(/^\ufeff/, '') : content;
  // Secrets found in a command's output are forgotten on a resume, so find those behind the placeholders again.
  if (body.includes(REDACTED)) secretFinder(redactor, '')(`${old.text ?? ''}\n`);
  const text = withSecretsOf(old.text ?? '', withLineEndsOf(old.text ?? '', body), shown, redactor);
  requireNoOmission(old.text ?? '', text, shown);
  const droppedCr = body.includes('\r\n') && !text.includes('\r\n');
  const [had, has] = [old.text ?? '', text].map((each) => each.trimEnd().split('\n').length) as [number, number];
  const shrank = had - has >= 10 && has < had / 2 ? ` It had ${had} lines, and now has ${has}.` : '';
  return {
    text,
    report: `Replaced ${shown}.${shrank}${droppedCr ? ' It keeps its own line ends, not the CRLF you gave.' : ''}`,
  };
}
