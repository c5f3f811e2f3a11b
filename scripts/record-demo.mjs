// Records a real `belay demo` on a pseudo-terminal, and draws it as docs/images/demo.svg. It needs util-linux's `script`.
// Usage: record-demo.mjs [path/to/belay.js]
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import xterm from '@xterm/headless';
import { ensureBuilt, root } from './ready.mjs';

const [COLUMNS, ROWS] = [92, 26];
const [CELL_PX, ROW_PX, MARGIN_PX] = [8.4, 19, 16];
const LAST_FRAME_MS = 5000;
const MS_PER_CHARACTER = { caption: 22, output: 6 };
const LONGEST_WAIT_MS = 400;
const [BACKGROUND, FOREGROUND] = ['#14171c', '#dde1e6'];
const COLOURS = { 1: '#ff7b72', 2: '#7ee2a0', 3: '#f0c76b', 6: '#6cc9e8' };

/** The demo only ever adds lines, so a recording is those lines and the moment at which each was finished. */
async function record(belay) {
  const terminal = new xterm.Terminal({ cols: COLUMNS, rows: ROWS, scrollback: 1000, allowProposedApi: true });
  const screen = terminal.buffer.active;
  const env = { PATH: process.env.PATH, TERM: 'xterm-256color', NODE: process.execPath, BELAY: belay };
  const command = `stty cols ${COLUMNS} rows ${ROWS}; "$NODE" "$BELAY" demo`;
  const child = spawn('script', ['-qefc', command, '/dev/null'], { env });
  const timesMs = [];
  child.stdout.on('data', (bytes) => {
    const atMs = performance.now();
    terminal.write(bytes, () => {
      while (timesMs.length < screen.baseY + screen.cursorY) timesMs.push(atMs);
    });
  });
  const [code] = await once(child, 'close');
  if (code !== 0) throw new Error(`The demo exited with ${code}. Run it to see why.`);
  await new Promise((parsed) => terminal.write('', parsed));
  return timesMs.map((atMs, row) => ({ atMs, spans: spansOf(screen.getLine(row)) }));
}

/** Nobody can scroll back in a picture, so lines come at the pace of reading, however fast or busy the machine was. */
function paced(lines) {
  let atMs = 0;
  return lines.map((line, row) => {
    const shown = { ...line, atMs };
    const characters = line.spans.reduce((sum, { text }) => sum + text.trim().length, 0);
    const readingMs = characters * MS_PER_CHARACTER[line.spans[0]?.text === '┃' ? 'caption' : 'output'];
    atMs += Math.max(readingMs, Math.min((lines[row + 1] ?? line).atMs - line.atMs, LONGEST_WAIT_MS));
    return shown;
  });
}

/** Stretches of one look. A symbol gets its own, as fonts differ on how wide it is. */
function spansOf(line) {
  const spans = [];
  for (let column = 0; column < COLUMNS; column++) {
    const cell = line.getCell(column);
    const text = cell.getChars() || ' ';
    const looks = [cell.isBold() && 'b', cell.isDim() && 'd', cell.isFgPalette() && `c${cell.getFgColor()}`];
    const look = looks.filter(Boolean).join(' ');
    const last = spans.at(-1);
    if (last?.look === look && /^[ -~]+$/.test(last.text + text)) last.text += text;
    else spans.push({ column, look, text });
  }
  return spans.filter(({ text }) => text.trim());
}

function drawLine({ spans }, row) {
  const drawn = spans.map(({ column, look, text }) => {
    const safe = text.trimEnd().replaceAll('&', '&amp;').replaceAll('<', '&lt;').replaceAll('>', '&gt;');
    return `<tspan x="${(column * CELL_PX).toFixed(1)}"${look && ` class="${look}"`}>${safe}</tspan>`;
  });
  return spans.length > 0 ? `<text y="${row * ROW_PX + 14}" xml:space="preserve">${drawn.join('')}</text>` : [];
}

/** All the lines are there from the start. A cover slides down off them, and the page scrolls up. */
function draw(lines) {
  const totalMs = lines.at(-1).atMs + LAST_FRAME_MS;
  function animation(name, rowsAt) {
    const stops = new Map(lines.map(({ atMs }, row) => [((100 * atMs) / totalMs).toFixed(1), rowsAt(row + 1)]));
    stops.set('100', rowsAt(lines.length));
    const frames = [...stops].map(([percent, rows]) => `${percent}%{transform:translateY(${rows * ROW_PX}px)}`);
    return `@keyframes ${name}{${frames.join('')}}\n#${name}{animation:${name} ${Math.round(totalMs)}ms step-end infinite}`;
  }
  const [width, height] = [Math.ceil(COLUMNS * CELL_PX), ROWS * ROW_PX];
  const [outerWidth, outerHeight] = [width + 2 * MARGIN_PX, height + 2 * MARGIN_PX];
  const colours = Object.entries(COLOURS).map(([number, colour]) => `.c${number}{fill:${colour}}`);
  return `<svg xmlns="http://www.w3.org/2000/svg" width="${outerWidth}" height="${outerHeight}" viewBox="0 0 ${outerWidth} ${outerHeight}" role="img">
<title>A recording of belay demo: a detached task on a scripted model is held by the sandbox, caught cheating on a test, killed and resumed, then merged and rewound</title>
<style>
text{font:14px ui-monospace,Menlo,Consolas,'DejaVu Sans Mono',monospace;fill:${FOREGROUND};white-space:pre}
.b{font-weight:700}.d{fill-opacity:.6}${colours.join('')}
${animation('page', (shown) => Math.min(0, ROWS - shown))}
${animation('cover', (shown) => shown)}
#cover{transform:translateY(${height}px)}
@media (prefers-reduced-motion:reduce){#page,#cover{animation:none}}
</style>
<rect width="100%" height="100%" rx="8" fill="${BACKGROUND}"/>
<svg aria-hidden="true" x="${MARGIN_PX}" y="${MARGIN_PX}" width="${width + MARGIN_PX / 2}" height="${height}"><g id="page">
${lines.flatMap(drawLine).join('\n')}
<rect id="cover" width="100%" height="${height}" fill="${BACKGROUND}"/>
</g></svg>
</svg>
`;
}

const lines = paced(await record(resolve(process.argv[2] ?? (await ensureBuilt()))));
writeFileSync(join(root, 'docs', 'images', 'demo.svg'), draw(lines));
console.log(`Recorded ${lines.length} lines over ${(lines.at(-1).atMs / 1000).toFixed(1)} s.`);
