// Turns the content blocks of an editor's prompt into a task and its attachments.

import { relative, sep } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { ContentBlock } from '@agentclientprotocol/sdk';
import type { Upload } from '../../app/uploads.ts';
import { BelayError } from '../../core/errors.ts';
import { isWithin } from '../../system/paths.ts';
import { wrapInTag } from '../../util/prompt-tags.ts';

export interface Prompt {
  /** What the user typed, with the name of each file or selection where it was mentioned. */
  text: string;
  /** The text resources, each in a tag, to follow the text. */
  context: string;
  uploads: Upload[];
}

/** A linked file is only named, so that the agent reads it with its own tool, within the workspace's limits. */
export function readPrompt(blocks: readonly ContentBlock[], dir: string): Prompt {
  const prompt: Prompt = { text: '', context: '', uploads: [] };
  let followsText = false;
  function append(words: string, isText = false): void {
    const needsGap = /\S$/.test(prompt.text.slice(-1)) && /^\S/.test(words);
    prompt.text += (needsGap ? (isText && followsText ? '\n' : ' ') : '') + words;
    followsText = isText;
  }

  for (const block of blocks) {
    if (block.type === 'text') append(block.text, true);
    else if (block.type === 'resource_link') append(nameOf(block.uri, dir));
    else if (block.type === 'image')
      prompt.uploads.push({ name: `image-${prompt.uploads.length + 1}`, data: block.data });
    else if (block.type === 'resource') {
      const { resource } = block;
      const name = nameOf(resource.uri, dir);
      append(name);
      if ('text' in resource) prompt.context += `\n\n${wrapInTag('attachment', { name }, resource.text)}`;
      else prompt.uploads.push({ name, data: resource.blob });
    } else throw new BelayError('usage', `Belay takes no ${block.type}. Send text, images or files.`);
  }
  if (!prompt.text.trim() && prompt.uploads.length > 0) prompt.text = 'See the attachment.';
  return prompt;
}

/** A file's path, from the workspace if it lies there, with any `#L10:20` of a selection. Other addresses stay. */
function nameOf(uri: string, dir: string): string {
  try {
    const path = fileURLToPath(uri);
    const name = isWithin(dir, path) ? relative(dir, path).replaceAll(sep, '/') || '.' : path;
    return name + new URL(uri).hash;
  } catch {
    return uri;
  }
}

/** A stored message as the user wrote it, without the attached text that follows. */
export function withoutContext(message: string): string {
  const start = message.indexOf('\n\n<attachment name="');
  if (start < 0) return message;
  const names = [...message.slice(start).matchAll(/<attachment name="([^"]*)">/g)].map(([, name]) => name);
  return `${message.slice(0, start)}\n\nAttached: ${names.join(', ')}`;
}
