// Shows the step that the address names.

import { $ } from "./viewer/dom.js";

if (location.hash === "#labels") (await import("./labels.js")).showLabels($("screen"));
