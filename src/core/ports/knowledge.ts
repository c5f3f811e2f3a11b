// The skills, commands and example prompts that a target ships with.

/** Something that the agent can do, as a person would ask for it. */
export interface Capability {
  title: string;
  summary: string;
  /** Two or three prompts that work as they stand. */
  examples: string[];
}

export interface CapabilityGroup extends Capability {
  /** The group is shown only if all of these tools are loaded. */
  needs: readonly string[];
}

/** What a target provides besides its tools. */
export interface Knowledge {
  /** An absolute path. It may hold `skills/NAME/SKILL.md` and `commands/NAME.md`. */
  folder?: string;
  capabilities?: readonly CapabilityGroup[];
}
