// deepagents sets long results, history and binary content aside in folders of the root, which is read-only without a
// disk. Their names cannot be configured, so the backend keeps them under a prefix that the sandbox can write in.

import type { Sandbox } from "./sandbox.js";

/** Only a digest under /blobs is deepagents' own: an image may well have a folder of that name. */
const ownPath = /^\/(large_tool_results|conversation_history|blobs(?=\/[0-9a-f]{64}$))(\/|$)/;

/** The folders that the model is told of, where a path begins. */
const mention = /(?<![\w./-])\/(large_tool_results|conversation_history)(?![\w.-])/;

/** Prints the first prefix under which the folder $0 can be written in. The root comes first, and prints nothing. */
const findPrefix = `
for prefix in "" /tmp/deepagents "$HOME/.deepagents" "$PWD/.deepagents"; do
  mkdir -p "$prefix/$0" && test -w "$prefix/$0" && printf %s "$prefix" && break
done`;

/** Gives what goes before a path to make it real, which for most is nothing. It makes the folder if need be. */
export async function prefixOf(sandbox: Sandbox, path: string): Promise<string> {
  const folder = ownPath.exec(path)?.[1];
  if (!folder) return "";
  return (await sandbox.exec(["sh", "-c", findPrefix, folder])).stdout;
}

/** Gives a real path the name that deepagents knows it by. */
export function withoutPrefix<T extends { path?: string }>(item: T, prefix: string): T {
  return item.path?.startsWith(prefix) ? { ...item, path: item.path.slice(prefix.length) } : item;
}

/** Gives the folder that a command looked for in vain, or "". The model is told where it is, since no command is rewritten. */
export function missedFolder(command: string, output: string): string {
  const folder = mention.exec(command)?.[0];
  return folder && output.includes("No such file or directory") && mention.test(output) ? folder : "";
}
