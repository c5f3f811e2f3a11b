import { extname } from 'node:path';
import { MB } from '../../../core/limits.ts';
import { type Language, offsetOf, splitLineAt } from '../language.ts';
import { runCheckerProgram } from '../program.ts';

const COMMENTS = /\/\/.*|\/\*[\s\S]*?(?:\*\/|$)/g;
/** A shader without `#version` is a piece that its host program completes. */
const VERSION = /^[ \t]*#[ \t]*version\s/m;
/** The first line, with its `#` lost or something before it. Quotes would make it another language's string. */
const DAMAGED_VERSION = /^[^\w"'`]*version[ \t]+\d{3}\b/;
const USES_OTHER_FILES = /^[ \t]*#[ \t]*(?:include|import|moj_import|pragma\s+(?:glslify|include|stage))\b/m;

const TYPE = /void|bool|u?int|float|double|[biud]?vec[234]|d?mat[234](?:x[234])?|sampler[123]D|samplerCube/.source;
const KEYWORD =
  /struct|const|uniform|in|out|inout|attribute|varying|flat|precision|(?:high|medium|low)p|return|else|case|define/
    .source;
const KNOWN_WORD = new RegExp(`^(?:${TYPE}|${KEYWORD})$`);
const DECLARATION = new RegExp(String.raw`\b(?:${TYPE})(?:\s*\[\w*\]\s*|\s+)(\w+)`, 'g');
const MACRO_NAME = /^[A-Z][A-Z_]{2,}$/;

const withoutComments = (text: string): string => text.replace(COMMENTS, (found) => found.replace(/[^\n]/g, ' '));

function stageOf(path: string, text: string): string {
  const extension = extname(path).slice(1).toLowerCase();
  if (extension !== 'glsl') return extension;
  return text.includes('local_size_x') ? 'comp' : text.includes('gl_Position') ? 'vert' : 'frag';
}

/** The variables and functions that the shader declares. A host can't have made those into types or macros. */
function ownNames(code: string): Set<string> {
  const names = new Set<string>();
  for (const { 0: found, 1: name = '', index } of code.matchAll(DECLARATION)) {
    const { after } = splitLineAt(code, index + found.length);
    // Of two different names in a row either may be a macro, as may one in capitals that is given no value.
    const [, next = name] = /^\s+(\w+)/.exec(after) ?? [];
    if (next === name && (!MACRO_NAME.test(name) || /^\s*(?:\[\w*\]\s*)?=/.test(after))) names.add(name);
  }
  return names;
}

export const glsl: Language = {
  maxBytes: 1 * MB,
  filler: 'x',
  placeholders: /\$\{\w+\}|\$\w+|%[sdf]\b/g,
  async parse(text, source) {
    const code = withoutComments(text);
    if (!VERSION.test(text) && !DAMAGED_VERSION.test(code)) return undefined;
    const result = await runCheckerProgram(
      'glslangValidator',
      ['--stdin', '-S', stageOf(source.path, text)],
      text,
      source,
    );
    const firstInclude = USES_OTHER_FILES.exec(text)?.index;
    if (result.passed) return firstInclude === undefined ? [] : undefined;
    // Any other complaint, such as an unknown name or extension, may be resolved by the host, and makes later ones
    // unreliable.
    const [first = ''] = /^ERROR: .*|^WARNING: .*extension not supported.*/m.exec(result.output) ?? [];
    const [, line, message] = /^ERROR: \d+:(\d+): .*?(syntax error.*)/.exec(first) ?? [];
    if (!message) return undefined;
    const offset = offsetOf(text, Number(line));
    // A host that expands includes may also accept text before `#version`, but that explains no error between the two.
    const isOwn = firstInclude === undefined || (offset >= text.search(VERSION) && offset < firstInclude);
    return isOwn ? [{ offset, message }] : undefined;
  },
  /** GLSL's grammar depends on which names are types, and a host may define types and macros of its own. */
  isDialect(text, { offset, message }) {
    if (!message.includes('unexpected IDENTIFIER')) return false;
    const code = withoutComments(text);
    const own = ownNames(code);
    const isOwn = (word: string): boolean => own.has(word) || word.startsWith('gl_');
    const { line } = splitLineAt(code, offset);
    const macros = [...line.matchAll(/\w+/g)].map(([word]) => word).filter((word) => MACRO_NAME.test(word));
    const types = [...line.matchAll(/\b[a-z_]\w*(?=\s+[a-z_])/gi)].map(([word]) => word);
    return [...macros, ...types].some((word) => !KNOWN_WORD.test(word) && !isOwn(word));
  },
};
