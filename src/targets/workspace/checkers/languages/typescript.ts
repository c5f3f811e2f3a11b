import { MB } from '../../../../core/limits.ts';
import type { Language } from '../language.ts';
import { isProposal, type OxcParseError, type ParseMode, parseAny } from './oxc.ts';

const reading = (lang: ParseMode['lang']): ParseMode => ({ lang, sourceType: 'unambiguous' });

/** Oxc also makes complaints that TypeScript leaves to its type checker. Those depend on settings and versions. */
const LEFT_TO_TYPE_CHECKER = /^A 'return' statement can only|^`await` is only allowed|^Missing initializer in const/;
/** The numbered errors that TypeScript's parser makes itself. */
const PARSER_CODES = new Set([1005, 1011, 1109, 1110, 1141, 1260, 1381, 1382, 1477, 2657, 17002, 17008]);

const counts = ({ code, message }: OxcParseError): boolean =>
  code === undefined ? !LEFT_TO_TYPE_CHECKER.test(message) : PARSER_CODES.has(code);

/** Qt keeps its translations in XML files named `.ts`, as Tiled does its tile sets in `.tsx`. */
const XML = /^\s*<(?:\?xml|!DOCTYPE|TS[\s>]|tileset\s)/;

export const typescript: Language = {
  maxBytes: 5 * MB,
  filler: 'x',
  parse(text, source) {
    if (XML.test(text)) return undefined;
    const lang = /\.d\.(?:[^/]+\.)?[cm]?ts$/i.test(source.path) ? 'dts' : /x$/i.test(source.path) ? 'tsx' : 'ts';
    return parseAny(text, [reading(lang)], source, counts);
  },
  isDialect: async (text, fault, source) =>
    isProposal(text, fault) || !(await parseAny(text, [reading('tsx')], source, counts))?.length,
};
