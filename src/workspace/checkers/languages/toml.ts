import { parse, TomlError } from 'smol-toml';
import { MB } from '../../../core/limits.ts';
import { type Language, offsetOf } from '../language.ts';

/** The parser reads TOML 1.1, which holds all of 1.0. */
export const toml: Language = {
  maxBytes: 2 * MB,
  filler: '1',
  placeholders: /\$\{[^{}\n]+\}|\$\([\w.]+\)|%%?[a-z][\w.]*%%?|@@\w+|\$[a-z_]\w*|\b__[A-Z_]+__\b/gi,
  parse(text) {
    try {
      parse(text, { integersAsBigInt: 'asNeeded' });
      return [];
    } catch (error) {
      if (!(error instanceof TomlError)) throw error;
      const [message = ''] = error.message.replace('Invalid TOML document: ', '').split('\n', 1);
      if (message.includes('excessively nested')) return undefined;
      return [{ offset: offsetOf(text, error.line, error.column), message }];
    }
  },
};
