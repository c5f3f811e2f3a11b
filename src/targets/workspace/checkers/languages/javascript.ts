import { MB } from '../../../../core/limits.ts';
import type { Language, ParseError, SourceFile } from '../language.ts';
import { lineAt } from '../positions.ts';
import { isProposal, markedLine, type ParseMode, parseAny } from './oxc.ts';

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

const counts = ({ message }: ParseError): boolean => !DEPENDS_ON_HOST.test(message);

/** Flow needs no pragma in React Native, so a `.js` file whose fault is a type annotation may be sound. */
async function hasTypes(text: string, source: SourceFile): Promise<boolean> {
  if (/\.[cm]js$/i.test(source.relativePath)) return false;
  if (FLOW_STATEMENT.test(text)) return true;
  // Reading it as TypeScript leaves out the semantic faults, so those must not pass for types.
  const [plain] = (await parseAny(text, [{ lang: 'jsx', sourceType: 'unambiguous' }], source, counts)) ?? [];
  if (!plain) return false;
  const [typed] = (await parseAny(text, [TYPED], source, counts)) ?? [];
  if (!typed) return true;
  const lines = [markedLine(text, plain), markedLine(text, typed)];
  if (FLOW_ONLY.some((syntax) => lines.some((line) => syntax.test(line)))) return true;
  return /‸[\w$]*[:<]/.test(markedLine(text, plain)) && lineAt(text, typed.offset) > lineAt(text, plain.offset);
}

export const javascript: Language = {
  maxBytes: 5 * MB,
  filler: 'x',
  parse(text, source) {
    if (/\.mjs$/i.test(source.relativePath)) return parseAny(text, [MODULE], source, counts);
    return parseAny(text, /^(?:import|export)\b/m.test(text) ? [MODULE, SCRIPT] : [SCRIPT, MODULE], source, counts);
  },
  isDialect: (text, fault, source) =>
    FLOW_PRAGMA.test(text) ||
    /^\.(?:pragma|import)\s/m.test(text) || // QML
    isProposal(text, fault) ||
    hasTypes(text, source),
};
