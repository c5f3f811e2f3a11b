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

/** Strings, regular expressions and the text of templates, in order. A tag would see an escape, so it keeps its text. */
function literalsIn(code, fileName) {
  const literals = [];
  const tagged = new Set();
  new Visitor({
    Literal: (node) => literals.push(node),
    TaggedTemplateExpression: (node) => tagged.add(node.quasi),
    TemplateLiteral: (node) => tagged.has(node) || literals.push(...node.quasis),
  }).visit(parseSync(fileName, code).program);
  return literals.sort((a, b) => a.start - b.start);
}

function withQuickLiterals(code, fileName) {
  let respelt = '';
  let copied = 0;
  for (const { start, end, regex } of literalsIn(code, fileName)) {
    respelt += code.slice(copied, start) + inAscii(withoutUnicodeLiteral(code.slice(start, end), regex));
    copied = end;
  }
  return respelt + code.slice(copied);
}

export const quickLoad = {
  name: 'quick-load',
  // After `renderChunk` the bundler prints the code once more, and would undo the escapes.
  generateBundle(_, bundle) {
    for (const chunk of Object.values(bundle)) {
      if (chunk.type !== 'chunk' || !chunk.fileName.endsWith('.js')) continue;
      chunk.code = withQuickLiterals(withoutBuiltinImports(chunk.code), chunk.fileName);
    }
  },
};
