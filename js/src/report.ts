// The entry point in a report, where modeldbg/views/report.py has embedded the data.

import { indexText } from "./format.ts";
import type { Account, Basis, Opened, Ref, Scene, Source, Statistics } from "./types.ts";
import { unpack } from "./wire.ts";
import { mount } from "./workbench.ts";

interface Contents extends Scene {
  /** Why a tensor that has no part in the page is absent. */
  absent: string;
}

type Entry = Opened & { statistics?: Statistics; element?: [index: number[], accounts: Account[]] };

/** Each part is unpacked only when it is first looked at. */
async function read<T>(element: Element): Promise<T> {
  const text = atob(element.textContent!);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return unpack(new Uint8Array(await new Response(stream).arrayBuffer()));
}

function embeddedSource({ absent, model }: Contents, elements: HTMLElement[]): Source {
  const parts = elements.map((element) => {
    const [place, basis, classes] = element.dataset.ref!.split(" ");
    const { key } = model!.graphs[model!.entry].tensors[Number(place)];
    let entry: Promise<Entry> | undefined;
    return { key, basis: basis as Basis | "", classes: !!classes, open: () => entry ??= read(element) };
  });
  async function entry({ graph, key, basis, classes = false }: Ref): Promise<Entry> {
    const own = parts.filter((part) => graph === model!.entry && part.key === key);
    const suitable = own.filter((part) => part.classes === classes);
    const part = suitable.find((part) => part.basis === basis) ?? suitable[0] ?? own[0];
    if (!part) return { missing: absent };
    const bases = suitable.flatMap((part) => part.basis || []);
    return { ...await part.open(), bases, hasClasses: own.some((part) => part.classes) };
  }
  return {
    live: false,
    tensor: entry,
    tiles: () => Promise.resolve([]),
    statistics: async (ref) => (await entry({ ...ref, classes: false })).statistics ?? null,
    async element(ref, index) {
      const { element } = await entry(ref);
      if (element && String(element[0]) === String(index)) return element[1];
      const kept = element
        ? `This report explains only the worst element, ${indexText(element[0])}: press W to go there.`
        : "A report explains only the worst element of its first faulty nodes, and only if that takes no weights.";
      return `${kept} The workbench in a notebook explains any element.`;
    },
  };
}

const [first, ...parts] = document.querySelectorAll<HTMLElement>("script[type='application/octet-stream']");
const contents = await read<Contents>(first);
mount(document.body, contents, embeddedSource(contents, parts), null, null).root.focus();
