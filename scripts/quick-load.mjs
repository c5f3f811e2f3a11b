// A bundler plug-in that respells the built code so that Node loads it sooner. What the code does stays the same.
import { parseSync, Visitor } from 'oxc-parser';

const BUILTIN_IMPORT = /^import ([^*\n]+) from ("node:.+");$/gm;

/**
 * To import a built-in module, Node resolves it once for each file and runs all its getters, which load much that
 * nobody asked for. `process.getBuiltinModule` does neither.
 */
function withoutBuiltinImports(code) {
  return code.replace(BUILTIN_IMPORT, (_, clause, id) => {
    // `fs, { open as open$1 }` binds `fs` and `{ open: open$1 }`.
    const patterns = clause.replaceAll(' as ', ': ').match(/\{.*\}|[^\s,]+/g);
    return `const ${patterns.map((pattern) => `${pattern} = process.getBuiltinModule(${id})`).join(', ')};`;
  });
}

/**
 * V8 checks each regular expression literal as it reads a file, even in a function that is never called, and for one
 * with `\p{…}` it builds Unicode tables to do so. A call of `RegExp` costs nothing until it is reached.
 */
function withoutUnicodeLiteral(source, regex) {
  return regex?.pattern.includes('\\p{') ? `RegExp(${JSON.stringify(regex.pattern)}, "${regex.flags}")` : source;
}

/** A single character beyond ASCII makes Node decode the whole file slowly, and keep it at two bytes a character. */
function inAscii(source) {
  return source.replace(/(?<!\\)[^\0-\x7f]/g, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/** In order: private names, and strings, regular expressions and the text of templates, unless a tag reads it raw. */
function partsOf(code, fileName) {
  const privateNames = [];
  const literals = [];
  const tagged = new Set();
  new Visitor({
    PrivateIdentifier: (node) => privateNames.push(node),
    Literal: (node) => literals.push(node),
    TaggedTemplateExpression: (node) => tagged.add(node.quasi),
    TemplateLiteral: (node) => tagged.has(node) || literals.push(...node.quasis),
  }).visit(parseSync(fileName, code).program);
  return { privateNames, literals };
}

function withEdits(code, edits) {
  let edited = '';
  let copied = 0;
  for (const { start, end, text } of edits.toSorted((a, b) => a.start - b.start)) {
    edited += code.slice(copied, start) + text;
    copied = end;
  }
  return edited + code.slice(copied);
}

/** `longNames` are the file's private names from before they were shortened. */
function respell(code, fileName, longNames) {
  const { privateNames, literals } = partsOf(code, fileName);
  if (privateNames.length !== longNames.length) throw new Error(`Minifying ${fileName} did more than rename.`);
  return withEdits(code, [
    ...privateNames.map(({ start, end }, at) => ({ start, end, text: `#${longNames[at].name}` })),
    ...literals.map(({ start, end, regex }) => {
      return { start, end, text: inAscii(withoutUnicodeLiteral(code.slice(start, end), regex)) };
    }),
  ]);
}

/**
 * Local variables get short names, which V8 reads sooner. For the sake of stack traces, lines stay lines and functions
 * keep their names. The minifier can't be told to spare private methods, so their names are put back.
 */
const minify = { compress: false, mangle: { toplevel: false, keepNames: true }, codegen: { removeWhitespace: false } };

export function quickLoad() {
  const longNames = new Map();
  return {
    name: 'quick-load',
    outputOptions: (options) => ({ ...options, minify }),
    renderChunk(code, { fileName }) {
      if (fileName.endsWith('.js')) longNames.set(fileName, partsOf(code, fileName).privateNames);
    },
    // The minifier runs between the two, and would undo the escapes.
    generateBundle(_, bundle) {
      for (const chunk of Object.values(bundle)) {
        const names = longNames.get(chunk.preliminaryFileName);
        if (names) chunk.code = respell(withoutBuiltinImports(chunk.code), chunk.fileName, names);
      }
    },
  };
}
