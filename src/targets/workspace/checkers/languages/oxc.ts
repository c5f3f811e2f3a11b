import { isolatedParser } from '../isolated.ts';
import type { ParseError, ParseResult, SourceFile } from '../language.ts';
import { splitLineAt } from '../positions.ts';

/** One way to read a file. Its name alone seldom says which is meant. */
export interface ParseMode {
  lang: 'jsx' | 'ts' | 'tsx' | 'dts';
  sourceType: 'module' | 'commonjs' | 'unambiguous';
  /** Also finds what an engine refuses before it runs anything, such as a name declared twice. */
  showSemanticErrors?: boolean;
}

/** `code` is TypeScript's number for the error, where it has one. */
export type OxcParseError = ParseError & { code?: number };

const ask = isolatedParser<{ text: string; reading: ParseMode }, OxcParseError[]>(
  'oxc-parser',
  `({ parse }) => async ({ text, reading }) =>
    (await parse('file', text, reading)).errors.slice(0, 100).map(({ message, labels, codeframe }) => ({
      message,
      offset: Math.max(0, ...labels.map((label) => label.start)),
      code: Number(/^\\s*\\S+ TS\\((\\d+)\\)/.exec(codeframe)?.[1]) || undefined,
    }))`,
);

/** Passes if any reading does. Otherwise the faults are those of the reading that got furthest. */
export async function parseAny(
  text: string,
  readings: readonly ParseMode[],
  source: SourceFile,
  counts: (fault: OxcParseError) => boolean,
): Promise<ParseResult> {
  let furthest: ParseError[] = [];
  for (const reading of readings) {
    const faults = (await ask({ text, reading }, source.env)).filter(counts).sort((a, b) => a.offset - b.offset);
    if (!faults[0]) return faults;
    if (!furthest[0] || faults[0].offset > furthest[0].offset) furthest = faults;
  }
  return furthest;
}

/** Each is matched against the fault's line, with `‸` where the fault is. */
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

export const markedLine = (text: string, { offset }: ParseError): string => {
  const { before, after } = splitLineAt(text, offset);
  return `${before}‸${after}`;
};

export function isProposal(text: string, fault: ParseError): boolean {
  const line = markedLine(text, fault);
  return PROPOSALS.some((proposal) => proposal.test(line));
}
