// Preloaded under Wine, which has no PowerShell: where Belay starts it, Node runs the command line as JavaScript.
const childProcess = require('node:child_process');
const { readFileSync } = require('node:fs');
const { syncBuiltinESMExports } = require('node:module');
const { dirname, join } = require('node:path');

const { spawn } = childProcess;
childProcess.spawn = (file, args, options) => {
  if (!file.endsWith('powershell.exe')) return spawn(file, args, options);
  const [line] = readFileSync(join(dirname(args.at(-1)), 'command.ps1'), 'utf8').split('\n');
  return spawn(process.execPath, ['-e', line.trim()], options);
};
syncBuiltinESMExports();
