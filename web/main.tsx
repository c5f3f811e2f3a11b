import { render } from 'preact';
import { followAttention } from './attention.ts';
import { App } from './parts/app.tsx';
import { followAddress } from './route.ts';
import { followSessions } from './sessions.ts';
import { followTheme } from './theme.ts';

followTheme();
followAddress();
followAttention();
void followSessions();
render(<App />, document.body);
