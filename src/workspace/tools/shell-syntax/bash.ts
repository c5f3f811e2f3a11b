// What a bash command line does, as far as can be told without running it.
import { type Command, forEachChild, parse, type Redirection, type SyntaxNode } from 'unbash';

const PLAIN = new Set<SyntaxNode['type']>([
  'Script',
  'Statement',
  'AndOr',
  'Pipeline',
  'Command',
  'Word',
  'Literal',
  'Glob',
  'SingleQuoted',
  'DoubleQuoted',
  'SimpleExpansion',
  'FileDescriptor',
]);
/** Control characters, and a substitution in a subscript, which builtins such as `printf -v` run even from quotes. */
const DOUBTFUL = /[^\P{Cc}\t\n]|^[^[]*\[.*(\$\(|`)/su;
/** bash joins continued lines before it reads a word, but the parser misses a `${` or `$'` that is split across two. */
const SPLIT_WORD = /\S\\\n\S/;
const LOOPS = new Set<SyntaxNode['type']>(['For', 'ArithmeticFor', 'While']);
/** Programs that run their arguments as a command. */
const LAUNCHERS = new Set(['command', 'exec', 'env', 'nice', 'nohup', 'timeout']);
const SHELLS = new Set(['bash', 'sh']);
const UNIT_MS: Record<string, number> = { '': 1000, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };

/** Every simple command of a chain. Undefined where the line could do anything that those don't show. */
export function subjectsOf(line: string): string[] | undefined {
  const script = parse(line);
  if (script.errors?.length || DOUBTFUL.test(line) || SPLIT_WORD.test(line)) return undefined;
  const subjects: string[] = [];
  let plain = true;
  function visit(node: SyntaxNode): void {
    plain &&= isPlain(node);
    if (!plain) return;
    if (node.type === 'Command') subjects.push(textOf(node));
    forEachChild(node, visit);
  }
  visit(script);
  return plain && subjects.length > 0 ? subjects : undefined;
}

function isPlain(node: SyntaxNode): boolean {
  if (node.type === 'Redirect') return touchesNoFile(node);
  if (node.type === 'Assignment') return !node.index;
  if (node.type === 'ParameterExpansion') return !node.operation && !node.index && !node.prefix;
  return PLAIN.has(node.type);
}

function touchesNoFile({ operator, target }: Redirection & { type: 'Redirect' }): boolean {
  return target?.text === '/dev/null' || (operator === '>&' && /^[12]$/.test(target?.text ?? ''));
}

/** With its assignments, since `PATH=. npm test` is not `npm test`. */
function textOf({ prefix, name, suffix }: Command): string {
  const words = [...prefix, name, ...suffix];
  return words.flatMap((word) => (word?.type === 'Word' || word?.type === 'Assignment' ? [word.text] : [])).join(' ');
}

/** How long the line sleeps at most. */
export function sleepMsOf(line: string): number {
  return line.includes('sleep') ? sleepMsIn(parse(line)) : 0;
}

function sleepMsIn(node: SyntaxNode): number {
  if (node.type === 'Statement' && node.background) return 0;
  let total = 0;
  if (node.type === 'Command' && node.name) {
    total += sleepMsOfWords([node.name, ...node.args].map((word) => (word.type === 'Word' ? word.value : word.text)));
  }
  forEachChild(node, (child) => {
    total += sleepMsIn(child);
  });
  return total > 0 && LOOPS.has(node.type) ? Number.POSITIVE_INFINITY : total;
}

function sleepMsOfWords([path = '', ...args]: string[]): number {
  const program = path.slice(path.lastIndexOf('/') + 1);
  if (program === 'sleep') return args.reduce((total, arg) => total + durationMs(arg), 0);
  if (SHELLS.has(program) && /^-\w*c$/.test(args[0] ?? '')) return sleepMsOf(args[1] ?? '');
  if (!LAUNCHERS.has(program)) return 0;
  const command = args.findIndex((arg) => !/^[-\d]|=/.test(arg));
  return command < 0 ? 0 : sleepMsOfWords(args.slice(command));
}

function durationMs(arg: string): number {
  if (/^inf|[$`]/.test(arg)) return Number.POSITIVE_INFINITY;
  const [, amount, unit = ''] = /^([\d.]+)([smhd]?)$/.exec(arg) ?? [];
  return Number(amount) * (UNIT_MS[unit] as number) || 0;
}
