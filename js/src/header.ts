// The top of the workbench: what is shown, the controls, the verdict, and work in progress.

import { type Command, KEY_NAMES, nextFinding } from "./commands.ts";
import { button, facts, fill, h, icon, link, titled } from "./dom.ts";
import { nodesText } from "./format.ts";
import type { Session } from "./session.ts";
import { proofBadge } from "./tabs/findings.ts";

export function header(session: Session, commands: Command[], finder: HTMLElement): HTMLElement {
  const { scene } = session;
  const keyName = (key: string) => KEY_NAMES[key] ?? key.toUpperCase();
  const controls = commands.filter((command) => command.icon).map((command) => {
    const element = button(icon(command.icon!), `${command.title} (${keyName(command.key)})`, command.run);
    session.on("pause", () => element.disabled = !command.enabled!());
    return element;
  });
  const gestures: [string, string][] = [
    ["Drag", "Pan a graph or heatmap"],
    ["Wheel", "Scroll the graph (with Ctrl, zoom it), or zoom a heatmap"],
    ["Double-click", "Open a subgraph, or zoom a heatmap to its numbers"],
  ];
  const keys = commands.map(({ key, title }): [string, string] => [keyName(key), title]);
  const help = h("div.help", h("h4", "Click in the view, then:"), facts([...keys, ...gestures]));
  help.hidden = true;
  help.onclick = () => help.hidden = true;
  const top = h(
    "div.bar.top",
    titled(
      h("span.name", h("b", scene.title), h("span.faint", `  ${scene.subtitle}`)),
      `${scene.title}\n${scene.subtitle}`,
    ),
    controls.length > 0 && h("span.choice", ...controls),
    scene.findings.length > (session.pause ? 0 : 1) &&
      button("Next finding", "Next finding (F)", () => nextFinding(session)),
    finder,
    button("?", "Keys and gestures", () => help.hidden = !help.hidden),
  );
  return h("header", top, help, scene.headline && verdict(session), session.pause && pauseLine(session));
}

function verdict(session: Session): HTMLElement {
  const { tone, verdict: word, headline, coverage, findings } = session.scene;
  const element = h(`div.verdict.${tone}`);
  // A comparison's headline is a finding, so it follows the one that was visited last.
  let shown = coverage ? findings[0] : undefined;
  const update = () => {
    const finding = shown && (session.finding ?? shown);
    element.hidden = !session.compared;
    if (finding === shown && element.firstChild) return;
    shown = finding;
    const place = finding && findings.length > 1 &&
      h("span.faint", `${findings.indexOf(finding) + 1} of ${findings.length}  `);
    const text = finding ? link(finding.summary, () => session.visit(finding), "Go to this finding") : headline;
    if (finding?.nodes.length && typeof text !== "string") text.prepend(h("b", `${nodesText(finding.nodes)}: `));
    fill(
      element,
      word !== "" && h("b.word", word),
      h("p", place, text),
      coverage && h("span.standing", finding && proofBadge(session, finding), h("span.faint", coverage)),
    );
  };
  session.on("selection", update);
  return element;
}

function pauseLine(session: Session): HTMLElement {
  const element = h("div.pause");
  element.role = "status";
  session.on("pause", () => {
    const { where, reason, failed } = session.pause!;
    element.classList.toggle("failed", failed);
    const repeated = session.scene.findings.some((finding) => finding.summary === reason);
    fill(element, h("b", where), !repeated && h("span", reason));
  });
  return element;
}

/** A bar that appears once work has lasted a moment, and the latest error. */
export function activity(session: Session): HTMLElement {
  const [bar, waiting, error] = [h<HTMLProgressElement>("progress"), h("span.waiting"), h("div.error")];
  const element = h("div.activity", bar, waiting, error);
  error.role = "alert";
  let timer: ReturnType<typeof setTimeout> | undefined;
  session.on("work", () => {
    const { pending, progress } = session;
    element.classList.toggle("busy", pending > 0);
    if (pending) timer ??= setTimeout(() => element.classList.add("slow"), 400);
    else timer = (clearTimeout(timer), element.classList.remove("slow"), undefined);
    if (progress) [bar.value, bar.max] = progress;
    else bar.removeAttribute("value");
    const source = session.source.live ? "Waiting for Python" : "Unpacking";
    waiting.textContent = progress ? `Running node ${progress[0]} of ${progress[1]}` : source;
    const dismiss = () => (session.error = "", session.emit("work"));
    if (error.firstChild?.textContent !== session.error) {
      fill(error, session.error && h("span", session.error), session.error && link("Dismiss", dismiss));
    }
  });
  return element;
}
