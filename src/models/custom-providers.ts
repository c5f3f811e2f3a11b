// Custom providers: the endpoints that `providers` adds, in the settings or in the library's options.
import * as z from 'zod';
import { BelayError } from '../core/errors.ts';
import { type Environment, PROVIDERS, parseKeyPool } from './providers.ts';

export interface CustomProvider {
  baseUrl: string;
  /** The variable that holds its key, or several separated by commas. Without it, no key is sent. */
  keyVariable?: string;
  /** Sent with every request. A value may hold `${VAR}` or `${VAR:-default}`. */
  headers?: Record<string, string>;
  /** OpenAI's chat completions (the default) or Responses, or Anthropic's Messages. */
  protocol?: 'chat' | 'responses' | 'messages';
}

/** By the name that stands before the slash in a model's name. */
export type CustomProviders = Record<string, CustomProvider>;

const VARIABLE = /\$\{(?:env:)?(\w+)(?::-([^}]*))?\}/g;
const SECRET_NAME = /key|token|secret|passw|auth|credential|cookie|signature/i;
/** One long word of letters and digits, alone or after a scheme such as `Bearer`. */
const SECRET_FORM = /^(\w+ )?(?=\S*\d)(?=\S*[a-z])[\w+/=.-]{16,}$/i;

/** Each message completes "providers.north …", and quotes no value, which may be a key in the wrong place. */
export const providersShape: z.ZodType<CustomProviders> = z.lazy(() => {
  const text = (error: string, fits: (value: string) => boolean): z.ZodType<string> =>
    z.string({ error }).trim().refine(fits, error);
  const headerValue = z.preprocess(
    (value) => (['number', 'boolean'].includes(typeof value) ? String(value) : value),
    text('must be one line of text', (value) => !/[\0\r\n]/.test(value)),
  );
  const fields = {
    baseUrl: text('must be an http or https URL with no password in it', (value) => {
      const url = URL.canParse(value) && new URL(value);
      return url && /^https?:$/.test(url.protocol) && !url.username && !url.password;
    }),
    keyVariable: text('must be the name of the variable that holds the key, as in NORTH_API_KEY', (value) =>
      /^[a-z_]\w*$/i.test(value),
    ).optional(),
    headers: z
      .record(z.string().regex(/^[\w!#$%&'*+.^`|~-]+$/), headerValue, {
        error: ({ code }) => (code === 'invalid_key' ? "is not a header's name" : 'must be an object'),
      })
      .optional(),
    protocol: z.enum(['chat', 'responses', 'messages'], { error: 'must be chat, responses or messages' }).optional(),
  };
  const provider = z.strictObject(fields, {
    error: ({ code }) =>
      code === 'unrecognized_keys'
        ? `is unknown: a provider has ${Object.keys(fields).join(', ')}`
        : 'must be an object',
  });
  const builtIn = [...Object.keys(PROVIDERS), 'local'];
  const name = z.string().refine((value) => /^\w[\w.-]*$/.test(value) && !builtIn.includes(value));
  const badName = `needs another name: letters, digits, dots and dashes, and none of ${builtIn.join(', ')}`;
  return z.record(name, provider, { error: ({ code }) => (code === 'invalid_key' ? badName : 'must be an object') });
});

/** With names in lower case and variables filled in. Throws a usage error that quotes no value. */
export function headersOf(name: string, { headers = {} }: CustomProvider, env: Environment): Record<string, string> {
  const filled = Object.entries(headers).map(([header, template]) => {
    const refuse = (problem: string): never => {
      throw new BelayError('usage', `The header ${header} of the provider "${name}" ${problem}.`);
    };
    const value = expand(template, env, (variable) => refuse(`needs the variable ${variable}, which is not set`));
    if (/[^\t\x20-\x7e]/.test(value)) refuse('holds a line break or a character outside ASCII. Copy it again');
    return [header.toLowerCase(), value];
  });
  return Object.fromEntries(filled);
}

/** The providers' secrets, to be redacted and kept from tools whether or not a run uses the provider. */
export function secretsOfProviders(
  providers: CustomProviders | undefined,
  env: Environment,
): { variables: string[]; values: string[] } {
  const variables: string[] = [];
  const values: string[] = [];
  for (const { keyVariable, headers = {} } of Object.values(providers ?? {})) {
    if (keyVariable) variables.push(keyVariable);
    for (const [header, template] of Object.entries(headers)) {
      const value = expand(template, env, () => '');
      if (!SECRET_NAME.test(header) && !SECRET_FORM.test(value)) continue;
      values.push(value, value.replace(/^\w+ /, ''));
      variables.push(...Array.from(template.matchAll(VARIABLE), ([, variable = '']) => variable));
    }
  }
  return { variables, values: [...values, ...variables.flatMap((variable) => parseKeyPool(env, variable))] };
}

function expand(template: string, env: Environment, missing: (variable: string) => string): string {
  const valueOfVariable = (_: string, name: string, fallback?: string): string =>
    env[name]?.trim() || (fallback ?? missing(name));
  return template.replace(VARIABLE, valueOfVariable).trim();
}
