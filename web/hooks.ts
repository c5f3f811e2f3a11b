// Hooks that load data from the server and run actions on it.

import { useEffect, useRef, useState } from 'preact/hooks';
import { messageOf } from '../src/core/errors.ts';
import { ApiError, connection, get } from './api.ts';
import { useSignal } from './signal.ts';

/** Loads `path`, and again when `version` changes or the server comes back. Meanwhile the last answer stays. */
export function useLoaded<Data>(path: string | undefined, version?: unknown): { data?: Data; error?: string } {
  const [loaded, setLoaded] = useState<{ path?: string; data?: Data; error?: string }>({});
  const isUp = useSignal(connection) === 'up';
  useEffect(() => {
    let isCurrent = true;
    if (path && isUp) {
      get<Data>(path).then(
        (data) => isCurrent && setLoaded({ path, data }),
        (error) => isCurrent && !isOutage(error) && setLoaded({ path, error: messageOf(error) }),
      );
    }
    return () => {
      isCurrent = false;
    };
  }, [path, version, isUp]);
  return loaded.path === path ? loaded : {};
}

/** Whether the server is unreachable or needs a new token. The banner reports both, so other components don't. */
export function isOutage(error: unknown): boolean {
  return !(error instanceof ApiError) || error.status === 0 || error.status === 401;
}

export interface AsyncAction {
  isBusy: boolean;
  error?: string;
  /** Does nothing while an earlier call is still running, so a double click acts once. */
  run(work: () => Promise<unknown>): Promise<void>;
}

export function useAction(): AsyncAction {
  const [state, setState] = useState<Omit<AsyncAction, 'run'>>({ isBusy: false });
  const isRunning = useRef(false);
  async function run(work: () => Promise<unknown>): Promise<void> {
    if (isRunning.current) return;
    isRunning.current = true;
    setState({ isBusy: true });
    const error = await work().then(() => undefined, messageOf);
    isRunning.current = false;
    setState({ isBusy: false, error });
  }
  return { ...state, run };
}
