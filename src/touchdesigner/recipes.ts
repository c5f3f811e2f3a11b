// Recipes: COMPs saved by name in Belay's home, which any project can build again.

import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import { messageOf, ToolError } from '../core/errors.ts';
import { writeAtomically } from '../system/atomic-write.ts';
import { type JsonObject, tryParseJson } from '../util/json.ts';
import { oneLine, pluralize } from '../util/text.ts';
import { allowErrors, approvalForCode, defineBridgeTool, path } from './define-tool.ts';

const recipeFile = z.object({
  description: z.string().optional(),
  operators: z.number(),
  /** Its scripts and expressions. The snapshot is binary, so the need for approval is judged by these. */
  code: z.array(z.string()),
  snapshot: z.base64(),
});

const input = z
  .strictObject({
    action: z.enum(['save', 'build', 'list']),
    name: z
      .string()
      .regex(/^[\w-]{1,60}$/, 'must be letters, digits, _ and - only')
      .optional(),
    path: path.optional().describe('The COMP to save, or a free path to build at'),
    description: z.string().max(300).optional().describe('For save: what it does'),
    allow_errors: allowErrors,
  })
  .refine(({ action, name, path }) => action === 'list' || (name && path), 'save and build need a name and a path');

export const recipeTool = defineBridgeTool({
  name: 'recipe',
  description:
    'Save a network (a COMP and all inside it) as a named recipe, list the recipes, or build one again in any ' +
    'project, as one edit and with its outputs off. Example: {"action":"build","name":"trails","path":"/project1/fx"}',
  kind: 'edit',
  deferred: true,
  input,
  onlyReads: ({ action }) => action !== 'build',
  steps({ action, name = '', path }, home) {
    if (action === 'build') return [{ action: 'build_recipe', args: { path, snapshot: load(home, name).snapshot } }];
    return action === 'save' ? [{ action: 'save_recipe', args: { path } }] : [];
  },
  assess({ action, name = '', path = '' }, home) {
    const summary = `${action} ${name} ${path}`.trim();
    if (action === 'build') return { summary, ...approvalForCode(load(home, name).code) };
    return { summary, effect: action === 'save' ? 'idempotent' : 'read' };
  },
  async finish({ action, name = '', description }, [saved], home) {
    if (action === 'build') return undefined;
    if (action === 'save') return { text: await save(home, name, { description, ...(saved as JsonObject) }) };
    const lines = namesIn(home).map((each) => summarize(home, each));
    return { text: lines.join('\n') || 'There are no recipes yet.' };
  },
});

const folderOf = (home: string): string => join(home, 'touchdesigner', 'recipes');

/** Lower case, as most file systems ignore case. The prefix avoids names that Windows reserves, such as `aux`. */
const fileOf = (home: string, name: string): string => join(folderOf(home), `recipe-${name.toLowerCase()}.json`);

function namesIn(home: string): string[] {
  const files = existsSync(folderOf(home)) ? readdirSync(folderOf(home)) : [];
  return files.flatMap((file) => /^recipe-([\w-]+)\.json$/.exec(file)?.[1] ?? []).sort();
}

async function save(home: string, name: string, recipe: object): Promise<string> {
  const file = fileOf(home, name);
  if (existsSync(file)) throw new ToolError(`The recipe ${name} exists already, in ${file}. Choose another name.`);
  await writeAtomically(file, `${JSON.stringify(recipe)}\n`, { mode: 0o600 }).catch((error: unknown) => {
    throw new ToolError(`Can't write ${file}: ${messageOf(error)}`);
  });
  return `Saved the recipe ${name} in ${file}.`;
}

function load(home: string, name: string): z.infer<typeof recipeFile> {
  const file = fileOf(home, name);
  if (!existsSync(file)) {
    const known = namesIn(home).join(', ') || 'none';
    throw new ToolError(`There is no recipe ${name}. It must be saved in an earlier step. Saved so far: ${known}.`);
  }
  // Unlike Buffer's toString, TextDecoder drops a byte order mark.
  const { data } = recipeFile.safeParse(tryParseJson(new TextDecoder().decode(readFileSync(file))));
  if (!data) throw new ToolError(`${file} is damaged. Save the recipe again under another name.`);
  return data;
}

function summarize(home: string, name: string): string {
  try {
    const { operators, description = '' } = load(home, name);
    return `${name} (${pluralize(operators, 'operator')}) ${oneLine(description, 300)}`.trim();
  } catch (error) {
    return `${name}: ${messageOf(error)}`;
  }
}
