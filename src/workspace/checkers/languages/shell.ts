import { MB } from '../../../core/limits.ts';
import { type Language, offsetOf, splitLineAt } from '../language.ts';
import { runCheckerProgram } from '../program.ts';

const OTHER_INTERPRETER = /^#!(?!.*\b(?:ba|da)?sh\b)/;
/** Zsh, Bats and fish, and aliases, which can stand for any piece of syntax. */
const OTHER_SHELL =
  /^#(?:compdef|autoload)|^[ \t]*(?:@test\s|(?:un)?setopt\s|autoload\s|zstyle\s|zmodload\s|emulate\s|end$)|\$\{\(|ZSH_VERSION|expand_aliases/m;
/** On the error's line: zsh's short loops, anonymous functions and glob qualifiers, and bash 5.3's `${ …; }`. */
const OTHER_SYNTAX = /\bfor\s+\w+\s+\(|^\s*\(\)\s*\{|[*\w]\([N.@/][\w.@/]{0,3}\)|&[!|]\s*$|\$\{[ |]|\}\s*always\s*\{/;
/** The shell never reads past these, so anything may follow: an archive, or a script in another language. */
const LEAVES_SHELL = /^(?:exit\b|exec\s+[^\s\d<>&]).*\n(?!\s*(?:fi|done|esac|else|elif|\}|;;)(?:\s|$))/m;

export const shell: Language = {
  maxBytes: 1 * MB,
  filler: 'x',
  async parse(text, source) {
    if (OTHER_INTERPRETER.test(text)) return undefined;
    // `-n` runs nothing, so a script's own `shopt -s extglob` would have no effect.
    const result = await runCheckerProgram('bash', ['--norc', '--noprofile', '-O', 'extglob', '-n'], text, source);
    if (result.passed) return [];
    const [, line, message] = /: line (\d+): (?!warning)(.*)/.exec(result.output) ?? [];
    return message ? [{ offset: offsetOf(text, Number(line)), message }] : undefined;
  },
  async isDialect(text, { offset, message }, source) {
    if (OTHER_SHELL.test(text) || OTHER_SYNTAX.test(splitLineAt(text, offset).line)) return true;
    const exit = LEAVES_SHELL.exec(text);
    const end = exit ? exit.index + exit[0].length : Number.POSITIVE_INFINITY;
    if (end <= offset && end < text.length && !(await shell.parse(text.slice(0, end), source))?.length) return true;
    // macOS ships bash 3.2, which stumbles over much that later versions read. It does see a block left open.
    const version = await runCheckerProgram('bash', ['--version'], '', source);
    return /version [0-3]\./.test(version.output) && !message.includes('unexpected end of file');
  },
};
