import { z } from 'zod';
import { BelayError } from '../core/errors.ts';
import { RULE } from '../core/limits.ts';
import { isStoreChoice, STORE_CHOICES } from '../core/store-choice.ts';
import type { AgentOptions } from './options.ts';

/** Built on first use: the command line checks its own settings, and shouldn't wait for this. */
const options = z.lazy(() => {
  const seconds = z.number().positive();
  const dollars = z.number().nonnegative();
  const callback = z.custom((value) => typeof value === 'function', 'expected a function');
  const having = (method: string, what: string): z.ZodType =>
    z.custom((value) => typeof (value as Record<string, unknown> | null)?.[method] === 'function', `expected ${what}`);
  const model = z.union([z.string(), having('doStream', 'a model')], 'expected "provider/id" or an AI SDK model');

  const agentType = z.strictObject({
    description: z.string(),
    instructions: z.string().optional(),
    model: model.optional(),
    tools: z.union([z.array(z.string()), z.literal('read')]).optional(),
  });

  return z
    .strictObject({
      maxSteps: z.int().positive(),
      maxCost: z.number().positive(),
      deadline: seconds,
      stallTimeout: seconds,
      contextWindow: z.int().positive(),
      thinkingBudget: z.int().nonnegative(),
      verify: z.string().trim().min(1),
      verifyTimeout: seconds,
      stopBlockCap: z.int().nonnegative(),
      hookTimeout: seconds,
      approvalTimeout: seconds,
      loopGuard: z.boolean(),
      prices: z.record(
        z.string(),
        z.object({ input: dollars, output: dollars, cacheRead: dollars.optional(), cacheWrite: dollars.optional() }),
      ),
      model,
      fallbackModels: z.array(model),
      summaryModel: model,
      baseUrl: z.string(),
      instructions: z.string(),
      tools: z.array(
        z.union([having('assess', 'a tool'), having('open', 'a toolset')], 'expected a tool from defineTool'),
      ),
      target: having('open', 'a target, such as workspace()'),
      output: z.custom(
        (value) => (value as AgentOptions['output'])?.['~standard']?.jsonSchema,
        'expected a schema, such as one of Zod 4.2 or later',
      ),
      allow: z.array(z.string().regex(RULE, 'expected a rule such as "refund" or "shell:npm test*"')),
      deny: z.array(z.string()),
      approve: callback,
      ask: z.union([z.boolean(), callback]),
      subagents: z.union([z.boolean(), z.record(z.string(), agentType)]),
      hooks: z
        .strictObject({ beforeTool: z.array(callback), afterTool: z.array(callback), stop: z.array(callback) })
        .partial(),
      recovery: z
        .strictObject({
          rules: z.array(z.looseObject({ category: z.string() })),
          strategies: z.array(z.looseObject({ name: z.string(), handles: z.array(z.string()), decide: callback })),
        })
        .partial(),
      store: z.custom(isStoreChoice, `expected ${STORE_CHOICES}`),
      home: z.string().min(1),
    } satisfies Record<keyof AgentOptions, z.ZodType>)
    .partial()
    .extend({ model });
});

/** Throws a usage error that names the option. */
export function checkOptions(given: AgentOptions): void {
  const checked = options.safeParse(given, { jitless: true });
  const [issue] = checked.error?.issues ?? [];
  if (issue) throw new BelayError('usage', `createAgent: ${issue.path.join('.') || 'options'}: ${issue.message}.`);
  if (given.verify && !given.target) {
    throw new BelayError('usage', 'createAgent: verify needs a target to run in, such as workspace().');
  }
}
