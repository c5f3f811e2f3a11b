// Recognises secrets in a program's output that no file on the disk holds: those in git's history, or of a `.env` file
// that was gone again when the command ended.
import { COLOURS, type Redactor, type Secret, secretsIn } from '../core/redaction.ts';
import { isEnvFile, secretsInEnvFile } from '../system/env-files.ts';

const LONGEST_LINE = 16_000;
/** Each secret costs a search of all later text, and a log may print a new token on every line. */
const MOST_SECRETS = 2000;

const DIFF_HEADER = /^diff --(?:git|cc) .*?([^\s/"]+)"?$/;
/** As `git grep` prints it: `HEAD~1:api/.env:3:NAME=value`. */
const FOUND_LINE = /^(?:[^\s:]+:)?([^\s:]*(?:env|vars)[^\s:]*):(?:\d+:)?(.*)/;
/** Stricter than in a `.env` file, so that source code doesn't pass for it. */
const ASSIGNMENT = /^[-+<> #]*(?:\d+[\t:])?(?:export |declare -x )?([A-Z][A-Z\d_]*=.*)/;
const LITERAL_VALUE = /^\w+=(["']?)(?=.*\d)[\w+/=.:@%!~?&-]+\1$/;
const PEM_LINE = /^[-+ ]?([A-Za-z\d+/]{16,}=*)["']?$/;
/** Only forms that nothing but a token has. */
const TOKEN =
  /(?<![\w-])(gh[pousr]_[A-Za-z\d]{36,}|github_pat_\w{40,}|glpat-[\w-]{20,}|[sr]k_live_[A-Za-z\d]{16,}|sk-(ant|proj|or)-[\w-]{32,}|xox[abp]-\d[\w-]{20,}|npm_[A-Za-z\d]{36,})/g;

/** Gives a function to call with each piece of the output of the command with these words, and with '\n' at its end. */
export function secretFinder(redactor: Redactor, command: string): (piece: string) => void {
  const namesEnvFile = command.split(/[\s"':;|&<>()]+/).some(holdsVariables);
  const most = redactor.learnt + MOST_SECRETS;
  let unfinished = '';
  let diffed: string | undefined;
  let isInKey = false;

  function secretsOf(line: string): Secret[] {
    diffed = DIFF_HEADER.exec(line)?.[1] ?? diffed;
    const isInEnvDiff = diffed !== undefined && holdsVariables(diffed);
    if (line.includes('PRIVATE KEY-----')) isInKey = (isInEnvDiff || namesEnvFile) && !line.includes('-----END');
    const keyLine = isInKey ? PEM_LINE.exec(line)?.[1] : undefined;
    if (keyLine) return secretsIn([['PRIVATE_KEY', keyLine]]);
    if (isInEnvDiff) return inEnvLine(line.replace(/^@@.*?@@ |^[-+ ]{1,2}/, ''));
    const [, file = '', found = ''] = FOUND_LINE.exec(line) ?? [];
    if (holdsVariables(file)) return inEnvLine(found);
    const assignment = ASSIGNMENT.exec(line)?.[1] ?? '';
    if (assignment && namesEnvFile && !/=["']?\$|[([]/.test(assignment)) return inEnvLine(assignment);
    const assigned = LITERAL_VALUE.test(assignment) && /(SECRET|PASSWORD|TOKEN|KEY)\w*=/.test(assignment);
    return [
      ...(assigned ? inEnvLine(assignment).filter((secret) => secret.isDistinctive) : []),
      ...secretsIn((line.match(TOKEN) ?? []).map((token) => ['TOKEN', token])),
    ];
  }

  return (piece) => {
    const lines = (unfinished + piece).split('\n');
    unfinished = (lines.pop() ?? '').slice(0, LONGEST_LINE);
    for (const line of lines) {
      if (redactor.learnt >= most) return;
      // The model may have written such a value itself, so its own calls keep it.
      redactor.learn(secretsOf(line.slice(0, LONGEST_LINE).replace(COLOURS, '').trimEnd()), { byModel: true });
    }
  };
}

/** The JSON files that set variables can't be judged by a single line. */
function holdsVariables(path: string): boolean {
  return isEnvFile(path) && !/\.json$|^(process|import\.meta)\.env$/.test(path);
}

function inEnvLine(line: string): Secret[] {
  return secretsInEnvFile(Buffer.from(line));
}
