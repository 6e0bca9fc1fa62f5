// A page that is only a report.

import { drawReport } from "./blocks.js";
import { pageData } from "./dom.js";

drawReport(/** @type {import("./blocks.js").Report} */ (pageData()));
