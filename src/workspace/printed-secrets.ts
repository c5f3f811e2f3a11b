// Recognises secrets in a program's output that no file on the disk holds, such as those in git's history, or in a
// `.env` file that the command made and removed again.

import { COLOURS, type Redactor, type Secret } from '../core/redaction.ts';
import { secretsIn } from '../core/secrets.ts';
import { isEnvFile, secretsInEnvFile } from '../system/env-files.ts';

const MAX_LINE_CHARS = 16_000;
/** Each secret costs a search of all later text, and a log may print a new token on every line. */
const MAX_SECRETS = 2000;

const DIFF_HEADER = /^diff --(?:git|cc) .*?([^\s/"]+)"?$/;
/** As `git grep` prints it: `HEAD~1:api/.env:3:NAME=value`. */
const GREP_LINE = /^(?:[^\s:]+:)?([^\s:]*(?:env|vars)[^\s:]*):(?:\d+:)?(.*)/;
/** Stricter than in a `.env` file, so that source code doesn't pass for it. */
const ASSIGNMENT = /^[-+<> #]*(?:\d+[\t:])?(?:export |declare -x )?([A-Z][A-Z\d_]*=.*)/;
const LITERAL_VALUE = /^\w+=(["']?)(?=.*\d)[\w+/=.:@%!~?&-]+\1$/;
const PEM_LINE = /^[-+ ]?([A-Za-z\d+/]{16,}=*)["']?$/;
/** Only forms that nothing but a token has. */
const TOKEN =
  /(?<![\w-])(gh[pousr]_[A-Za-z\d]{36,}|github_pat_\w{40,}|glpat-[\w-]{20,}|[sr]k_live_[A-Za-z\d]{16,}|sk-(ant|proj|or)-[\w-]{32,}|xox[abp]-\d[\w-]{20,}|npm_[A-Za-z\d]{36,})/g;

/** Returns a function that teaches `redactor` the secrets in `command`'s output. Pass it each chunk, and then '\n'. */
export function secretFinder(redactor: Redactor, command: string): (chunk: string) => void {
  const namesEnvFile = command.split(/[\s"':;|&<>()]+/).some(holdsVariables);
  const maxLearnt = redactor.learnt + MAX_SECRETS;
  let partialLine = '';
  let diffedFile: string | undefined;
  let isInKey = false;

  function secretsOf(line: string): Secret[] {
    diffedFile = DIFF_HEADER.exec(line)?.[1] ?? diffedFile;
    const isInEnvDiff = diffedFile !== undefined && holdsVariables(diffedFile);
    if (line.includes('PRIVATE KEY-----')) isInKey = (isInEnvDiff || namesEnvFile) && !line.includes('-----END');
    const keyLine = isInKey ? PEM_LINE.exec(line)?.[1] : undefined;
    if (keyLine) return secretsIn([['PRIVATE_KEY', keyLine]]);
    if (isInEnvDiff) return inEnvLine(line.replace(/^@@.*?@@ |^[-+ ]{1,2}/, ''));
    const [, file = '', found = ''] = GREP_LINE.exec(line) ?? [];
    if (holdsVariables(file)) return inEnvLine(found);
    const assignment = ASSIGNMENT.exec(line)?.[1] ?? '';
    if (assignment && namesEnvFile && !/=["']?\$|[([]/.test(assignment)) return inEnvLine(assignment);
    const assigned = LITERAL_VALUE.test(assignment) && /(SECRET|PASSWORD|TOKEN|KEY)\w*=/.test(assignment);
    return [
      ...(assigned ? inEnvLine(assignment).filter((secret) => secret.isDistinctive) : []),
      ...secretsIn((line.match(TOKEN) ?? []).map((token) => ['TOKEN', token])),
    ];
  }

  return (chunk) => {
    const lines = (partialLine + chunk).split(/\r\n?|\n/);
    partialLine = (lines.pop() ?? '').slice(0, MAX_LINE_CHARS);
    for (const line of lines) {
      if (redactor.learnt >= maxLearnt) return;
      // The model may have written such a value itself, so it isn't redacted from the model's own calls.
      redactor.learn(secretsOf(line.slice(0, MAX_LINE_CHARS).replace(COLOURS, '').trimEnd()), { byModel: true });
    }
  };
}

/** Whether it is a file of `NAME=value` lines. JSON files are left out, since one line of them says too little. */
function holdsVariables(path: string): boolean {
  return isEnvFile(path) && !/\.json$|^(process|import\.meta)\.env$/.test(path);
}

function inEnvLine(line: string): Secret[] {
  return secretsInEnvFile(Buffer.from(line));
}
