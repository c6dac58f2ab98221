// The style sheet. Later parts override earlier ones.

import base from "./base.css" with { type: "text" };
import header from "./header.css" with { type: "text" };
import panes from "./panes.css" with { type: "text" };
import tensor from "./tensor.css" with { type: "text" };
import tabs from "./tabs.css" with { type: "text" };
import tables from "./tables.css" with { type: "text" };
import sizes from "./sizes.css" with { type: "text" };

export const SHEET = [base, header, panes, tensor, tabs, tables, sizes].join("");
