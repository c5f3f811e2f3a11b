// Belay marks its own messages to the model with XML-like tags. Text from anyone else is escaped, so it can't forge
// one.

const OWN_TAG = /<(?=\s*\/?\s*(?:agent|message|attachment|belay-[a-z]+)(?![\w-]))/gi;

export function neutralizeTags(text: string): string {
  return text.replace(OWN_TAG, '&lt;');
}

/** For a user's message, which may hold attachments or the user's own XML, but must not speak as Belay. */
export function neutralizeBelayTags(text: string): string {
  return text.replace(/<(?=\s*\/?\s*belay-[a-z]+(?![\w-]))/gi, '&lt;');
}

/** For a short value, such as a name: nothing in it can be taken for markup or for a new line. */
export function escapeMarkup(value: string | number): string {
  return String(value).replace(/["<>&\n\r]/g, (char) => `&#${char.charCodeAt(0)};`);
}

export function wrapInTag(name: string, attributes: Record<string, string | number | undefined>, body: string): string {
  const pairs = Object.entries(attributes).flatMap(([key, value]) =>
    value === undefined ? [] : ` ${key}="${escapeMarkup(value)}"`,
  );
  return `<${name}${pairs.join('')}>${neutralizeTags(body)}</${name}>`;
}
