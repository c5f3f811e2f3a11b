// The choice of model, and the keys that go with it.
import { useState } from 'preact/hooks';
import type { Models, Overview } from '../../src/server/protocol.ts';
import { get, send } from '../api.ts';
import { useAction, useLoaded } from '../hooks.ts';
import { reloadSessions } from '../sessions.ts';
import { Signal, useSignal } from '../signal.ts';
import { Dialog, Icon, Problem } from './controls.tsx';
import { KeyForm, providerName } from './key-form.tsx';

export const isChoosingModel = new Signal(false);

export function openModels(): void {
  isChoosingModel.value = true;
}

export function ModelsDialog({ providers }: Pick<Overview, 'providers'>) {
  const [version, setVersion] = useState(0);
  const [typed, setTyped] = useState('');
  const { data, error } = useLoaded<Models>('/models', version);
  const action = useAction();
  const models = [...new Set([...(data?.offered ?? []), ...(data?.model ? [data.model] : [])])];

  function changed(): Promise<void> {
    setVersion((count) => count + 1);
    return reloadSessions();
  }
  const choose = (model: string) =>
    action.run(() =>
      send('PUT', '/model', { model })
        .then(() => setTyped(''))
        .finally(changed),
    );
  const remove = (provider: string) => action.run(() => send('DELETE', `/keys/${provider}`, {}).then(changed));
  const close = (): void => {
    isChoosingModel.value = false;
  };

  return (
    <Dialog title="Model and keys" onClose={close}>
      <div class="dialog-body settings">
        <h3>New tasks use</h3>
        {models.length > 0 && (
          <ul class="tasks" aria-label="Models">
            {models.map((model) => (
              <li key={model}>
                <button type="button" aria-pressed={model === data?.model} onClick={() => choose(model)}>
                  <span class="clip">{model}</span>
                  {model === data?.model && <Icon name="check" />}
                </button>
              </li>
            ))}
          </ul>
        )}
        <form
          class="inline-form"
          onSubmit={(event) => {
            event.preventDefault();
            void choose(typed);
          }}
        >
          <input
            aria-label="Another model"
            placeholder="Another, such as ollama/qwen3 or local"
            required
            value={typed}
            onInput={(event) => setTyped(event.currentTarget.value)}
          />
          <button type="submit" class="button" disabled={action.isBusy}>
            Use it
          </button>
        </form>
        <Problem text={action.error ?? error} />
        <h3>Keys</h3>
        <ul class="keys" aria-label="Keys">
          {data?.keys.map(({ provider, isSaved, variable }) => (
            <li key={provider}>
              <Icon name="key" />
              <b>{providerName(provider)}</b>
              <span class="muted">
                {variable ? `from ${variable}${isSaved ? ', in place of a saved key' : ''}` : 'saved'}
              </span>
              {isSaved && (
                <button
                  type="button"
                  class="button"
                  aria-label={`Remove the ${providerName(provider)} key`}
                  onClick={() => remove(provider)}
                >
                  Remove
                </button>
              )}
            </li>
          ))}
        </ul>
        <KeyForm providers={providers} onSaved={changed} />
        <p class="muted">A key is saved on this machine for you alone, and sent only to its provider.</p>
      </div>
    </Dialog>
  );
}

interface HelpProps {
  session: string;
  providers: string[];
  /** With a model, the run goes on with that one in place of its own. */
  onResume(options: { model?: string }): unknown;
}

/** For a run whose key was refused: a new key of the same provider, or a move to another. */
export function KeyHelp({ session, providers, onResume }: HelpProps) {
  const path = `/models?session=${session}`;
  // The other dialog may have added a key.
  const { data } = useLoaded<Models>(path, useSignal(isChoosingModel));
  const isOther = (model: string, { ofSession }: Models): boolean => providerOf(model) !== providerOf(ofSession ?? '');

  async function resumeWith(provider: string): Promise<void> {
    const models = await get<Models>(path);
    const model = [models.model ?? '', ...models.offered].find((each) => providerOf(each) === provider);
    await onResume(model && isOther(model, models) ? { model } : {});
  }

  const others = data
    ? [...new Set([data.model ?? [], data.offered].flat())].filter((each) => isOther(each, data))
    : [];
  return (
    <>
      <KeyForm providers={providers} initial={providerOf(data?.ofSession ?? '')} onSaved={resumeWith} />
      {others.length > 0 && (
        <div class="actions">
          {others.map((model) => (
            <button key={model} type="button" class="button" onClick={() => onResume({ model })}>
              Go on with {model}
            </button>
          ))}
        </div>
      )}
    </>
  );
}

const providerOf = (model: string): string => model.split('/')[0] ?? '';
