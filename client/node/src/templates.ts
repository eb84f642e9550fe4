import { bytes, call, pages } from "./calls.js";
import type { Abortable, Target } from "./connection.js";
import type { Template } from "./types.js";

export interface TemplateOptions extends Abortable {
  /** For admins: whose templates are meant, a name or a uid. */
  user?: string;
}

function templatePath(name: string): string {
  return `/v1/templates/${encodeURIComponent(name)}`;
}

/** Stored templates. `Sandbox.saveTemplate` saves one, and `template` or `persist` in a spec starts from one. */
export class Templates {
  readonly #target: Target;

  constructor(target: Target) {
    this.#target = target;
  }

  list({ signal, ...query }: TemplateOptions = {}): Promise<Template[]> {
    return pages(this.#target, "templates", { path: "/v1/templates", query, signal });
  }

  get(name: string, { signal, ...query }: TemplateOptions = {}): Promise<Template> {
    return call(this.#target, { method: "GET", path: templatePath(name), query, signal });
  }

  /** The sandboxes that started from it work on. */
  async remove(name: string, { signal, ...query }: TemplateOptions = {}): Promise<void> {
    await bytes(this.#target, { method: "DELETE", path: templatePath(name), query, signal });
  }
}
