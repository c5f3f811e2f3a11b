// Checks the syntax of JavaScript and TypeScript with oxc.

import { MB } from '../../../core/limits.ts';
import { isolatedParser } from '../isolated.ts';
import { type Language, lineAt, type ParseError, type ParseResult, type SourceFile, splitLineAt } from '../language.ts';

const { ask, warmUp } = isolatedParser<{ text: string; reading: ParseMode }, OxcParseError[]>(
  'oxc-parser',
  `({ parse }) => async ({ text, reading }) =>
    (await parse('file', text, reading)).errors.slice(0, 100).map(({ message, labels, codeframe }) => ({
      message,
      offset: Math.max(0, ...labels.map((label) => label.start)),
      code: Number(/^\\s*\\S+ TS\\((\\d+)\\)/.exec(codeframe)?.[1]) || undefined,
    }))`,
);

const MODULE: ParseMode = { lang: 'jsx', sourceType: 'module', showSemanticErrors: true };
const SCRIPT: ParseMode = { lang: 'jsx', sourceType: 'commonjs', showSemanticErrors: true };
const TYPED: ParseMode = { lang: 'tsx', sourceType: 'unambiguous' };

/** Many hosts wrap a file in a function, and a bundler or a later step may supply what it exports. */
const DEPENDS_ON_HOST = /^A 'return' statement can only|^Export '.*' is not defined/;

const FLOW_PRAGMA = /(?:\/\/|\*)\s*(?:@(?:no)?flow\b|\$Flow[A-Z])/;
const FLOW_STATEMENT =
  /^(?:import (?:type(?:of)? (?!from\b)[\w{*]|\{\s*type(?:of)? (?!as\b)\w)|(?:export )?(?:opaque )?type \w+\s*[=<]|declare (?:var|const|class|function|module|export|type|opaque) )/m;
/** What Flow has and TypeScript hasn't, on the line where reading it as either fails. */
const FLOW_ONLY = [
  /[:<=,|]\s*‸\?[\w$({[]/, // ?Maybe
  /\{\s*‸\|/, // {| exact |}
  /^\s*‸?[+-]‸?[\w$[\]]+\??\s*‸?:/, // +variance
  /[{,]\s*‸?\.\.\.‸?\s*\}|^\s*‸\.\.\.$/, // { inexact, ... }
  /\b(?:const|let|var) [\w$]+: .*‸/, // whatever follows an annotation
  /^\s*(?:export\s+)?(?:default\s+)?(?:component|hook)‸?\s+‸?\w+\s*[(<]/,
  /‸:\s*(?:any|mixed|number|string|boolean|[$A-Z][\w.]*(?:<.*>)?)\)/, // (a cast: any)
  /<\w+‸:\s|<‸\*>/, // <T: Bound>, <*>
];

const countsInJavaScript = ({ message }: ParseError): boolean => !DEPENDS_ON_HOST.test(message);

/** Flow needs no pragma in React Native, so a `.js` file whose error is a type annotation may be sound. */
async function hasTypes(text: string, source: SourceFile): Promise<boolean> {
  if (/\.[cm]js$/i.test(source.relativePath)) return false;
  if (FLOW_STATEMENT.test(text)) return true;
  // Reading it as TypeScript leaves out the semantic errors, so those must not pass for types.
  const [plain] =
    (await parseAny(text, [{ lang: 'jsx', sourceType: 'unambiguous' }], source, countsInJavaScript)) ?? [];
  if (!plain) return false;
  const [typed] = (await parseAny(text, [TYPED], source, countsInJavaScript)) ?? [];
  if (!typed) return true;
  const lines = [markedLine(text, plain), markedLine(text, typed)];
  if (FLOW_ONLY.some((syntax) => lines.some((line) => syntax.test(line)))) return true;
  return /‸[\w$]*[:<]/.test(markedLine(text, plain)) && lineAt(text, typed.offset) > lineAt(text, plain.offset);
}

export const javascript: Language = {
  maxBytes: 5 * MB,
  filler: 'x',
  warmUp,
  parse(text, source) {
    if (/\.mjs$/i.test(source.relativePath)) return parseAny(text, [MODULE], source, countsInJavaScript);
    return parseAny(
      text,
      /^(?:import|export)\b/m.test(text) ? [MODULE, SCRIPT] : [SCRIPT, MODULE],
      source,
      countsInJavaScript,
    );
  },
  isDialect: (text, error, source) =>
    FLOW_PRAGMA.test(text) ||
    /^\.(?:pragma|import)\s/m.test(text) || // QML
    isProposal(text, error) ||
    hasTypes(text, source),
};

const reading = (lang: ParseMode['lang']): ParseMode => ({ lang, sourceType: 'unambiguous' });

/** Oxc also makes complaints that TypeScript leaves to its type checker. Those depend on settings and versions. */
const LEFT_TO_TYPE_CHECKER = /^A 'return' statement can only|^`await` is only allowed|^Missing initializer in const/;
/** The numbered errors that TypeScript's parser makes itself. */
const PARSER_CODES = new Set([1005, 1011, 1109, 1110, 1141, 1260, 1381, 1382, 1477, 2657, 17002, 17008]);

const countsInTypeScript = ({ code, message }: OxcParseError): boolean =>
  code === undefined ? !LEFT_TO_TYPE_CHECKER.test(message) : PARSER_CODES.has(code);

/** Qt keeps its translations in XML files named `.ts`, as Tiled does its tile sets in `.tsx`. */
const XML = /^\s*<(?:\?xml|!DOCTYPE|TS[\s>]|tileset\s)/;

export const typescript: Language = {
  maxBytes: 5 * MB,
  filler: 'x',
  warmUp,
  parse(text, source) {
    if (XML.test(text)) return undefined;
    const lang = /\.d\.(?:[^/]+\.)?[cm]?ts$/i.test(source.path) ? 'dts' : /x$/i.test(source.path) ? 'tsx' : 'ts';
    return parseAny(text, [reading(lang)], source, countsInTypeScript);
  },
  isDialect: async (text, error, source) =>
    isProposal(text, error) || !(await parseAny(text, [reading('tsx')], source, countsInTypeScript))?.length,
};

/** One set of parser options to try. A file's name alone seldom says which is meant. */
interface ParseMode {
  lang: 'jsx' | 'ts' | 'tsx' | 'dts';
  sourceType: 'module' | 'commonjs' | 'unambiguous';
  /** Also finds what an engine refuses before it runs anything, such as a name declared twice. */
  showSemanticErrors?: boolean;
}

/** `code` is TypeScript's number for the error, where it has one. */
type OxcParseError = ParseError & { code?: number };

/** Passes if any reading does. Otherwise the errors are those of the reading that got furthest. */
async function parseAny(
  text: string,
  readings: readonly ParseMode[],
  source: SourceFile,
  counts: (error: OxcParseError) => boolean,
): Promise<ParseResult> {
  let furthest: ParseError[] = [];
  for (const reading of readings) {
    const errors = (await ask({ text, reading }, source.env)).filter(counts).sort((a, b) => a.offset - b.offset);
    if (!errors[0]) return errors;
    if (!furthest[0] || errors[0].offset > furthest[0].offset) furthest = errors;
  }
  return furthest;
}

/** Each is matched against the error's line, with `‸` where the error is. */
const PROPOSALS = [
  /\|‸?>/, // pipelines
  /‸::[\w$]|:‸:[\w$]/, // bind
  /#‸?[{[]/, // records and tuples
  /(?:[=(,:?{>]|\breturn|\basync)\s*‸do\s*\{/, // do expressions
  /(?:[=?:]|=>|&&|\|\|)\s*‸throw\s+[\w$]/, // throw expressions
  /(?:=|\breturn)\s*‸try\s+[\w$]/, // try expressions
  /^\s*export\s+‸?[\w$]+\s*‸?(?:,.*|\s)‸?from\s*‸?['"]/, // export v from
  /^\s*(?:import\s+module|export\s+(?:defer|source))\s/, // import and export phases
  /[(,]\s*‸\?\s*[,)]/, // partial application
  /\bmatch\s*\(.*\)\s*‸?\s*\{/, // pattern matching
  /\b(?:module|struct)‸?\s+‸?(?:[\w$]+\s*)?\{/, // module blocks, structs
  /‸[\w$.]+\?\.[\w$.?]+\s*=[^=]/, // assignment to an optional chain
  /\bfunction‸?\.‸?sent\b/,
  /\b(?:const|using)\s+‸?void\b/, // discards
  /‸%[A-Z]\w+\(/, // V8's intrinsics
  /^\s*‸?#‸?\s*(?:if|ifn?def|include|define|import|pragma|target)\s/, // a preprocessor
];

const markedLine = (text: string, { offset }: ParseError): string => {
  const { before, after } = splitLineAt(text, offset);
  return `${before}‸${after}`;
};

function isProposal(text: string, error: ParseError): boolean {
  const line = markedLine(text, error);
  return PROPOSALS.some((proposal) => proposal.test(line));
}
