import { FAILSAFE_SCHEMA, loadAll, Type, YAMLException } from 'js-yaml';
import { MB } from '../../../core/limits.ts';
import { type Language, splitLineAt } from '../language.ts';

/** Accepts every tag: what `!Ref` or `!!python/object` means is up to the program that reads the file. */
const ANY_TAG = FAILSAFE_SCHEMA.extend(
  (['scalar', 'sequence', 'mapping'] as const).map((kind) => new Type('', { kind, multi: true })),
);

/** Not about syntax: a limit of the parser, or an anchor that another file may define. `*.js` is no such alias. */
const NO_SYNTAX_FAULT =
  /maxDepth|^unidentified alias "\w|^unacceptable|^undeclared tag handle|non-printable|nested arrays/;

export const yaml: Language = {
  maxBytes: MB / 4,
  filler: 'x',
  placeholders: /\$\{[^{}\n]+\}|(?<=[:-] )(?:%%?[\w.()]+%%?|@@\w+)|\[\[ *[a-z_.][\w. |]*\]\]/gi,
  parse(text) {
    try {
      // `json` lets a key come twice, which most readers allow.
      loadAll(text, null, { schema: ANY_TAG, json: true });
      return [];
    } catch (error) {
      if (!(error instanceof YAMLException)) throw error;
      if (NO_SYNTAX_FAULT.test(error.reason)) return undefined;
      return [{ offset: error.mark?.position ?? 0, message: error.reason }];
    }
  },
  /** Parsers disagree about YAML's corners, so a file is broken only if a second one, true to 1.2, says so too. */
  async isDialect(text, { message, offset }) {
    if (/^%YAML:|^--- !u!/m.test(text)) return true; // OpenCV, Unity
    if (/^#!(?!yaml)\w/.test(text)) return true; // Salt names another renderer this way
    const { line } = splitLineAt(text, offset);
    if (/^%(?:TAG|YAML) /.test(line)) return true; // YAML 1.1 needs no `...` before the next document's directives
    // The grammar allows `*.js` as an alias, and a pair without a key, but the common readers refuse both.
    if (message.startsWith('unidentified alias') || /^[ -]*:(?: |$)/.test(line)) return false;
    const { parseAllDocuments } = await import('yaml');
    const documents = parseAllDocuments(text, { uniqueKeys: false, strict: false, prettyErrors: false });
    return documents.every(({ errors }) => errors.every(({ code }) => code === 'RESOURCE_EXHAUSTION'));
  },
};
