// What a PowerShell command line does. With no parser at hand, only the plainest lines are understood.

/** Brackets, variables, redirection, comments, escapes, the call operator, and all that PowerShell takes for quotes. */
const DOUBTFUL = /[(){}[\]$@<>#`&%^\u2018-\u201e]|[^\P{Cc}\t\n]/u;
const SEPARATOR = /&&|\|\||[;|\n]/;
const QUOTED = /'[^']*'|"[^"]*"/g;
const SLEEP = /(?:^|[;|&{\n])[ \t]*(?:start-)?sleep +(?:-(\w+)[ :]+)?([\d.]+|\$)/gi;
const LOOP = /\b(?:while|for|foreach|foreach-object|do)\s*[({]/i;

/** Every command of a chain. Undefined where the line could do anything that those don't show. */
export function subjectsOf(line: string): string[] | undefined {
  const commands = line
    .replaceAll('\r\n', '\n')
    .replace(/ (2>&1|[12*]?> ?\$null)(?=$|[\s;|])/g, '')
    .split(SEPARATOR)
    .map((command) => command.trim())
    .filter(Boolean);
  // A quote left open means that the split fell inside a string.
  const plain = commands.every((command) => !DOUBTFUL.test(command) && !/['"]/.test(command.replace(QUOTED, '')));
  return plain && commands.length > 0 ? commands : undefined;
}

/** How long the line sleeps at most. */
export function sleepMsOf(line: string): number {
  const code = line.replace(QUOTED, "''");
  let total = 0;
  for (const [, unit = '', amount] of code.matchAll(SLEEP)) {
    total += amount === '$' ? Number.POSITIVE_INFINITY : Number(amount) * (/^m/i.test(unit) ? 1 : 1000) || 0;
  }
  return total > 0 && LOOP.test(code) ? Number.POSITIVE_INFINITY : total;
}
