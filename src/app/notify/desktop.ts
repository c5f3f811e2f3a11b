// The program that shows a system notification on each platform. The text is only ever data, never part of a script.

import { join } from 'node:path';
import { findProgram } from '../../exec/environment.ts';
import { escapeMarkup, type Summary } from './summary.ts';

interface DesktopCommand {
  file: string;
  args: string[];
  stdin?: string;
}

const APPLESCRIPT = ['on run argv', 'display notification (item 2 of argv) with title (item 1 of argv)', 'end run'];

/** Windows shows a toast only for an installed application, so this borrows PowerShell's id. */
const TOAST = String.raw`
$ErrorActionPreference = 'Stop'
$summary = [Text.Encoding]::UTF8.GetString([Convert]::FromBase64String([Console]::In.ReadToEnd())) | ConvertFrom-Json
$manager = [Windows.UI.Notifications.ToastNotificationManager, Windows.UI.Notifications, ContentType = WindowsRuntime]
$xml = $manager::GetTemplateContent([Windows.UI.Notifications.ToastTemplateType]::ToastText02)
$lines = $xml.GetElementsByTagName('text')
[void]$lines.Item(0).AppendChild($xml.CreateTextNode($summary.title))
[void]$lines.Item(1).AppendChild($xml.CreateTextNode($summary.body))
$id = '{1AC14E77-02E7-4E5D-B744-2EB1AE5198B7}\WindowsPowerShell\v1.0\powershell.exe'
$manager::CreateToastNotifier($id).Show([Windows.UI.Notifications.ToastNotification]::new($xml))`;

const NOT_INSTALLED = "notify-send isn't installed. Its package is libnotify-bin or libnotify.";

/** Why no notification can be shown, if that can be told without trying. */
export function desktopProblem(): string | undefined {
  const isBuiltIn = process.platform === 'darwin' || process.platform === 'win32';
  return isBuiltIn || findProgram('notify-send') ? undefined : NOT_INSTALLED;
}

export function desktopCommand(summary: Summary): DesktopCommand {
  const { title, body } = summary;
  if (process.platform === 'darwin') {
    return { file: '/usr/bin/osascript', args: [...APPLESCRIPT.flatMap((line) => ['-e', line]), title, body] };
  }
  if (process.platform === 'win32') {
    // PowerShell 7 can't load the toast's types.
    const file = join(process.env.SystemRoot ?? 'C:\\Windows', 'System32/WindowsPowerShell/v1.0/powershell.exe');
    const args = ['-NoProfile', '-NonInteractive', '-EncodedCommand', Buffer.from(TOAST, 'utf16le').toString('base64')];
    return { file, args, stdin: Buffer.from(JSON.stringify(summary)).toString('base64') };
  }
  const file = findProgram('notify-send');
  if (!file) throw new Error(NOT_INSTALLED);
  // notify-send expands backslash escapes in the body, and \074 would become "<".
  return { file, args: ['--app-name=Belay', '--', title, escapeMarkup(body).replaceAll('\\', '\\\\')] };
}
