// The entry point in a notebook. It uses only anywidget's portable API.

import { h } from "./dom.ts";
import type { Pause, Scene, Source } from "./types.ts";
import { unpack } from "./wire.ts";
import { mount } from "./workbench.ts";

interface Traits {
  _scene: DataView;
  _pause: Pause | null;
  _still: string;
  selected: number | null;
}

interface Reply {
  id?: string;
  error?: string;
  progress?: [number, number];
}

interface Model {
  get<K extends keyof Traits>(name: K): Traits[K];
  set<K extends keyof Traits>(name: K, value: Traits[K]): void;
  save_changes(): void;
  send(message: unknown): void;
  on(event: string, listener: (reply: Reply, buffers: DataView[]) => void): void;
}

function kernelSource(model: Model): Source {
  const waiting = new Map<string, (reply: Reply, buffers: DataView[]) => void>();
  // Every view of a widget hears every reply, so each marks its own requests.
  const name = Math.random().toString(36).slice(2);
  let sent = 0;
  model.on("msg:custom", (reply, buffers) => waiting.get(reply.id!)?.(reply, buffers));
  function ask<T>(request: object): Promise<T> {
    const id = `${name}-${sent++}`;
    return new Promise((resolve, reject) => {
      waiting.set(id, ({ error }, buffers) => {
        waiting.delete(id);
        if (error) reject(new Error(error));
        else resolve(unpack(buffers[0]));
      });
      model.send({ id, ...request });
    });
  }
  return {
    live: true,
    tensor: (ref, cells) => ask({ kind: "tensor", ref, cells }),
    tiles: (ref, windows) => ask({ kind: "tiles", ref, windows }),
    statistics: (ref) => ask({ kind: "statistics", ref }),
    element: (ref, index) => ask({ kind: "element", ref, index }),
    command: (name, argument) => ask({ kind: "command", name, argument }),
  };
}

function render({ model, el }: { model: Model; el: HTMLElement }): () => void {
  const scene = unpack<Scene>(model.get("_scene"));
  const session = mount(el, scene, kernelSource(model), model.get("_pause"), model.get("selected"));
  const hider = h(
    "style",
    `.${model.get("_still")}, .jp-OutputArea-child:has(.${model.get("_still")}) { display: none }`,
  );
  el.append(hider);
  const selected = () => session.selection?.graph === session.main ? session.selection.node : null;
  const publish = () => {
    if (model.get("selected") === selected()) return;
    model.set("selected", selected());
    model.save_changes();
  };
  if (scene.model) publish();
  session.on("selection", publish);
  model.on("change:selected", () => {
    const node = model.get("selected");
    if (scene.model && node !== null && node !== selected() && node in session.main.nodes) {
      session.select(session.main, node);
    }
  });
  model.on("change:_pause", () => session.follow(model.get("_pause")!));
  model.on("msg:custom", ({ progress }) => {
    if (!progress || !session.pending) return;
    session.progress = progress;
    session.emit("work");
  });
  return () => {
    session.close();
    hider.remove();
  };
}

export default { render };
