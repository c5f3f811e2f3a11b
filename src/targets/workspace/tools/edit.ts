import * as z from 'zod';
import { ToolError } from '../../../core/errors.ts';
import type { Tool } from '../../../core/ports/tool.ts';
import { REDACTED, type Redactor } from '../../../core/redaction.ts';
import { pluralize } from '../../../core/text.ts';
import { encode } from '../files/encoding.ts';
import { toLf } from '../files/line-ends.ts';
import { nearestText } from '../files/nearest.ts';
import { splitsPlaceholder, withSecretsOf } from '../files/placeholders.ts';
import { lineNumbersAt, occurrences, replaceSpans } from '../files/replace.ts';
import { type ExistingFile, requireWithinLimit } from '../files/revision.ts';
import type { WriteGuards } from '../guards/guards.ts';
import type { WorkspaceScope } from '../scope.ts';
import { lenientInput } from './arguments.ts';
import { fileChange, type Revised } from './file-change.ts';

const LISTED_MATCHES = 10;
/** Showing such a file costs less than the step that would read it. */
const SHORT_FILE_CHARS = 1000;

const schema = z.object({
  path: z.string(),
  old_string: z.string().describe('The exact text to replace, with its indentation.'),
  new_string: z.string(),
  replace_all: z.boolean().optional().describe('Replace every match. Otherwise there must be just one.'),
  allow_errors: z.boolean().optional().describe("Keep the change even if the file then doesn't parse."),
});
type Input = z.infer<typeof schema>;

export function editTool(scope: WorkspaceScope, guards: WriteGuards): Tool<Input> {
  return {
    name: 'edit',
    brief: 'Replace old_string, which is exact text from the file, with new_string.',
    description:
      'Replace exact text in a file. All else stays as it is.\n' +
      'Example: {"path": "src/sum.js", "old_string": "return a - b;", "new_string": "return a + b;"}\n' +
      'Copy old_string exactly, without line numbers, and with enough around it to match only once.',
    ...lenientInput(schema),
    ...fileChange<Input>(scope, guards, {
      verb: 'edit',
      revise: (input, old, shown) => revise(input, editableText(old, shown), shown, scope.host.redactor),
    }),
  };
}

function editableText(old: ExistingFile | undefined, shown: string): string {
  if (!old) throw new ToolError(`${shown} doesn't exist. Find the right path with glob, or create it with write.`);
  if (old.text === undefined || !old.encoding || !encode(old.text, old.encoding).equals(old.bytes)) {
    throw new ToolError(`${shown} is binary or damaged, so it can't be edited as text.`);
  }
  return old.text;
}

function revise(input: Input, original: string, shown: string, redactor: Redactor): Revised {
  const wanted = input.old_string.replaceAll('\r\n', '\n');
  if (!wanted) throw new ToolError('old_string is empty. Give the text to replace, or use write for a whole file.');
  if (wanted === input.new_string.replaceAll('\r\n', '\n')) {
    throw new ToolError('old_string and new_string are the same, line ends aside, so there is nothing to change.');
  }

  // The edit is made to the file as the model sees it.
  const text = redactor.redact(original);
  const plain = toLf(text);
  const starts = occurrences(plain, wanted, { overlapping: !input.replace_all }).filter(
    (at) => text === original || !(splitsPlaceholder(plain, at) || splitsPlaceholder(plain, at + wanted.length)),
  );
  if (starts.length === 0) throw new ToolError(miss(plain, wanted, shown));
  const lines = [...new Set(lineNumbersAt(plain, starts.slice(0, LISTED_MATCHES)))];
  const where = `${lines.length > 1 ? 'lines' : 'line'} ${lines.join(', ')}${starts.length > LISTED_MATCHES ? ', …' : ''}`;
  if (starts.length > 1 && !input.replace_all) {
    throw new ToolError(
      `old_string matches ${starts.length} times in ${shown} (${where}), so nothing was changed. ` +
        'Add the text around the one you mean, or set replace_all.',
    );
  }

  requireWithinLimit(plain.length + starts.length * (input.new_string.length - wanted.length), `${shown} would be`);
  return {
    text: withSecretsOf(original, replaceSpans(text, starts, wanted.length, input.new_string), shown, redactor),
    report: `Edited ${shown}: ${pluralize(starts.length, 'replacement')}, at ${where}.`,
  };
}

function miss(safe: string, wanted: string, shown: string): string {
  const opening = `old_string was not found in ${shown}, so nothing was changed.`;
  if (safe.includes(wanted)) return `${opening} ${REDACTED} stands for a secret: match all of it, or none.`;
  const nearest = nearestText(safe, wanted)?.toWellFormed();
  if (!nearest) {
    const isShort = safe.length <= SHORT_FILE_CHARS;
    return `${opening} No similar text was found${isShort ? `. The whole file is:\n${safe.toWellFormed()}` : ': read the file again.'}`;
  }
  return `${opening} The nearest text, with · for a space and → for a tab:\n${nearest}`;
}
