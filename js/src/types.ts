// What Python sends. modeldbg/views/ has the other end: scene.py, structure.py, source.py and stepping.py.

export type Status = "agree" | "fault" | "inconclusive" | "unchecked" | "borrowed";
export type Basis = "local" | "accumulated";
export type Cell = string | number | null;

export interface TensorInfo {
  key: string;
  dtype: string;
  shape: Cell[] | null;
  scale?: string;
  zero?: number;
  constant?: boolean;
}

export interface NodeInfo {
  op: string;
  name: string;
  family: string;
  inputs: number[];
  outputs: number[];
  attributes: [name: string, value: string][];
  subgraphs: [role: string, graph: number][];
  /** The node in whose box this one is drawn. */
  host: number;
  constant: boolean;
}

export interface GraphInfo {
  name: string;
  nodes: NodeInfo[];
  tensors: TensorInfo[];
  inputs: number[];
  outputs: number[];
  order: number[];
}

export interface ModelInfo {
  name: string;
  entry: number;
  graphs: GraphInfo[];
}

export interface Metrics {
  max_abs: number | null;
  relative: number | null;
  rmse: number | null;
  cosine: number | null;
  sqnr: number | null;
  steps: number | null;
  non_finite: number;
  comparable: boolean;
}

export interface Check extends Record<Basis, Metrics | null> {
  status: Status;
  tensor: string | null;
  reason: string;
}

export interface Finding {
  nodes: number[];
  cause: string;
  proven: boolean;
  summary: string;
  advice: string;
  pattern: string;
  path: string[];
  /** Where it is best seen. */
  tensor: string | null;
  other_nodes: number[];
  trials: { cause: string; description: string; matched: boolean; error: number | null }[];
}

export interface Figure {
  title: string;
  unit: string;
  values: (number | null)[];
}

export interface Scene {
  part: "workbench" | "graph" | "tensor";
  title: string;
  subtitle: string;
  tone: "agree" | "fault" | "inconclusive" | "neutral";
  verdict: string;
  headline: string;
  coverage: string;
  names: [reference: string, suspect: string];
  hasValues: boolean;
  /** The tensor to open on. */
  tensor: string | null;
  findings: Finding[];
  notes: { kind: string; summary: string; nodes: number[] }[];
  checks: Check[];
  tables: { title: string; columns: string[]; rows: Cell[][]; nodes: (number | null)[] }[];
  figures: Figure[];
  about: [label: string, text: string][];
  model?: ModelInfo;
  other?: ModelInfo;
  pairs?: [key: string, otherKey: string, how: string][];
}

export interface Pause {
  revision: number;
  frames: { graph: number; position: number; label: string }[];
  where: string;
  reason: string;
  failed: boolean;
  finished: boolean;
  compared: boolean;
  breakpoints: string[];
  marked: [graph: number, node: number][];
  watched: string[];
  edits: string[];
  shapes: [key: string, seen: Partial<TensorInfo>][];
}

export interface Ref {
  graph: number;
  key: string;
  basis?: Basis;
  item?: number;
  channel?: number;
  classes?: boolean;
}

export type Side = "reference" | "suspect" | "replay" | "stored";
export type Arrays = Partial<Record<Side, ArrayLike<number | bigint>>>;

export interface Axes {
  row: number | null;
  column: number;
  channel: number | null;
}

/** Part of the plane through the index `at`, in cells of `down` by `across` elements. */
export interface Patch {
  at: number[];
  row: number | null;
  column: number;
  top: number;
  left: number;
  rows: number;
  columns: number;
  down: number;
  across: number;
}

export interface Tile extends Patch {
  arrays: Arrays;
  /** Which of its elements each cell holds, counted along the cell's rows. */
  picks?: ArrayLike<number>;
}

interface Described {
  bases?: Basis[];
  basis?: Basis | null;
  items?: number;
  remark?: string;
  /** False in a report that has no class map of this tensor. */
  hasClasses?: boolean;
}

export interface Summary extends Described {
  shape: number[];
  dtype: string;
  sides: Side[];
  scale: number;
  zero: number;
  limits: [number, number] | null;
  axes: Axes;
  worst: number[];
  identical: boolean;
  ranking: number[];
  whole?: Arrays;
  tiles?: Tile[];
}

export type Opened =
  | Summary
  | (Described & { missing: string })
  | (Described & { shape: number[]; strings: Partial<Record<Side, string[]>> });

export interface Histogram {
  low: number;
  high: number;
  counts: Record<string, number[]>;
}

export interface Statistics {
  sides: Record<string, Record<string, number | null>>;
  values: Histogram | null;
  differences?: Histogram | null;
  metrics?: Metrics;
  grid: { step: number; low: number; high: number } | null;
}

export interface Stage {
  title: string;
  rows: [label: string, text: string][];
  table: [header: string[], rows: Cell[][]] | null;
}

/** How one side computes an element. */
export interface Account {
  side: string;
  stages: Stage[];
  caveat: string;
}

/** Where tensor values come from: the kernel, or the data that a report carries. */
export interface Source {
  /** Whether it can give any part of any tensor. */
  live: boolean;
  tensor(ref: Ref, cells: number): Promise<Opened>;
  tiles(ref: Ref, windows: Patch[]): Promise<Tile[]>;
  statistics(ref: Ref): Promise<Statistics | null>;
  /** The accounts, or why there are none. */
  element(ref: Ref, index: number[]): Promise<Account[] | string>;
  command?(name: string, argument?: unknown): Promise<unknown>;
}
