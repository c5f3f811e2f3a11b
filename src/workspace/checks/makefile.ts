// Parses enough of a makefile to tell which rules and variables a goal depends on.

/** A rule with its recipe, an assignment, or any other line. Together they are the whole text. */
export interface Statement {
  text: string;
  targets: string[];
  prerequisites: string[];
  recipe: string;
  variable?: string;
  value?: string;
}

export const MAKEFILE = /(^|\/)(GNUmakefile|[Mm]akefile|[^/]+\.mk)$/;

const LINE = String.raw`(?:\\\r?\n|[^\n])*(?:\n|$)`;
/** Blank lines, comments and conditionals may stand between the lines of a recipe. */
const RECIPE = String.raw`(?:(?:(?:#[^\n]*|(?:ifn?eq|ifn?def|else|endif)[^\n]*| *\r?)\n)*\t${LINE})*`;
const CONDITIONAL = /^(ifn?eq|ifn?def|endif)\b/gm;
const DEFINE = /(?:override\s+|export\s+)*define\s+([^\s=:]+)[^\n]*\n([\s\S]*?)^endef[^\n]*\n?/my;
const ASSIGNMENT = new RegExp(String.raw`[ \t]*(?:(?:override|export) +)*([^\s:#=?+!]+)[ \t]*[:?+!]*=(${LINE})`, 'y');
const RULE = new RegExp(String.raw`([^\s:#=][^\n:#=]*)::?(${LINE})(${RECIPE})`, 'y');
const OTHER = new RegExp(LINE, 'y');

export function parseMakefile(text: string): Statement[] {
  const statements: Statement[] = [];
  for (let at = 0; at < text.length; at += statements.at(-1)?.text.length ?? 0) statements.push(statementAt(text, at));
  return statements;
}

function statementAt(text: string, at: number): Statement {
  const match = (pattern: RegExp, from = at): RegExpExecArray | null => {
    pattern.lastIndex = from;
    return pattern.exec(text);
  };
  const plain = { targets: [], prerequisites: [], recipe: '' };
  const assignment = match(DEFINE) ?? match(ASSIGNMENT);
  if (assignment) return { ...plain, text: assignment[0], variable: assignment[1], value: assignment[2] };
  const rule = match(RULE);
  if (!rule) return { ...plain, text: match(OTHER)?.[0] ?? '' };

  const [whole, targets = '', rest = '', recipe = ''] = rule;
  const [prerequisites = '', ...inline] = rest.replace(/#.*/s, '').split(';');
  // A conditional that opens in the recipe takes its `endif` along, so that the rule can be replaced as one piece.
  const open = (recipe.match(CONDITIONAL) ?? []).reduce((depth, word) => depth + (word === 'endif' ? -1 : 1), 0);
  const ends =
    open > 0 ? match(new RegExp(String.raw`(?:\s*endif[^\n]*\n?){1,${open}}`, 'y'), at + whole.length) : null;
  return {
    text: whole + (ends?.[0] ?? ''),
    targets: wordsIn(targets),
    prerequisites: wordsIn(prerequisites),
    recipe: `${inline.join(';')}\n${recipe}`,
  };
}

const wordsIn = (text: string): string[] => text.split(/[\s\\|]+/).filter(Boolean);

export function defaultGoalOf(statements: readonly Statement[]): string | undefined {
  const chosen = statements.findLast(({ variable }) => variable === '.DEFAULT_GOAL')?.value?.trim();
  return chosen ?? statements.flatMap(({ targets }) => targets).find((target) => !/^\.|%/.test(target));
}

/** Whether a rule's target is `name`, or a pattern such as `test-%` that matches it. A bare `%` doesn't count. */
export function matchesTarget(target: string, name: string): boolean {
  const [start = '', end] = target.split('%');
  return end === undefined ? target === name : target !== '%' && name.startsWith(start) && name.endsWith(end);
}

export const rulesFor = (name: string, statements: readonly Statement[]): Statement[] =>
  statements.filter(({ targets }) => targets.some((target) => matchesTarget(target, name)));

/** Whether a target builds a file. Such a rule belongs to the program, not the checks, so a fix may change it. */
export function buildsFile(target: string, statements: readonly Statement[]): boolean {
  if (rulesFor('.PHONY', statements).some(({ prerequisites }) => prerequisites.includes(target))) return false;
  return (
    /[./%$]/.test(target) ||
    rulesFor(target, statements).some(({ recipe }) => recipe.includes('$@') || recipe.includes(`-o ${target}`))
  );
}

/** The variables that `text` uses. */
export const variablesIn = (text: string): string[] => namesIn(text, /\$[({](?:call )?([\w.-]+)/g);

/** The variables that a makefile puts in the environment of every recipe, such as `PYTEST_ADDOPTS`. */
export const exportsIn = (text: string): string[] =>
  /^ *(?:export\s*(?:#|$)|\.EXPORT_ALL_VARIABLES)/m.test(text)
    ? namesIn(text, /^ *(?:(?:override|export) +)*(\w+)[ \t]*[:?+!]*=/gm)
    : namesIn(text, /^ *(?:override +)?export +(?:override +|define +)*(\w+)/gm);

/** Leaves out lists of the program's sources and compiler flags, which a fix may change. */
function namesIn(text: string, pattern: RegExp): string[] {
  const isOfBuild = (name: string): boolean =>
    /SRC|SOURCE|OBJ|LIB|HEADER|DEPS|INCLUDE|^(C|CXX|CPP|LD)FLAGS$/i.test(name) && !/TEST/i.test(name);
  return [...text.matchAll(pattern)].map(([, name = '']) => name).filter((name) => !isOfBuild(name));
}
