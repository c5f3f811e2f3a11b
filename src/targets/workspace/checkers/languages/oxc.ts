import { isolated } from '../isolated.ts';
import type { Fault, Parsed, Source } from '../language.ts';
import { around } from '../positions.ts';

/** One way to read a file. Its name alone seldom says which is meant. */
export interface Reading {
  lang: 'jsx' | 'ts' | 'tsx' | 'dts';
  sourceType: 'module' | 'commonjs' | 'unambiguous';
  /** Also finds what an engine refuses before it runs anything, such as a name declared twice. */
  showSemanticErrors?: boolean;
}

/** `code` is TypeScript's number for the error, where it has one. */
export type OxcFault = Fault & { code?: number };

const ask = isolated<{ text: string; reading: Reading }, OxcFault[]>(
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
  readings: readonly Reading[],
  source: Source,
  counts: (fault: OxcFault) => boolean,
): Promise<Parsed> {
  let furthest: Fault[] = [];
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

export const markedLine = (text: string, { offset }: Fault): string => {
  const { before, after } = around(text, offset);
  return `${before}‸${after}`;
};

export function isProposal(text: string, fault: Fault): boolean {
  const line = markedLine(text, fault);
  return PROPOSALS.some((proposal) => proposal.test(line));
}
