/** One line of `belay doctor`. A `warning` costs a feature or a safeguard; what is `broken` doesn't work as it was set up. */
export type Diagnostic = {
  area: 'settings' | 'keys' | 'model' | 'live' | 'store' | 'checkers' | 'servers' | 'memory' | 'skills' | 'commands';
  message: string;
} & ({ state: 'ok'; cure?: undefined } | { state: 'warning' | 'broken'; cure: string });
