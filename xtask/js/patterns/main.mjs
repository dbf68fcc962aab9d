// Compiles each pattern as clients do, and compares its matches with Keel's verdicts.
//
// Usage: node main.mjs CASES_FILE

import { readFileSync } from "node:fs";

/** @type {{ written: string, sent: string, verdicts: [string, boolean][] }[]} */
const cases = JSON.parse(readFileSync(process.argv[2], "utf8"));

/**
 * @param {string} pattern
 * @returns {boolean}
 */
function compiles(pattern) {
  try {
    return Boolean(new RegExp(pattern, "u"));
  } catch {
    return false;
  }
}

/**
 * What is wrong with one case, if anything.
 * @param {(typeof cases)[number]} tried
 * @returns {string | undefined}
 */
function fault({ written, sent, verdicts }) {
  if (!compiles(sent)) return "it does not compile";
  // A pattern that was valid as it was written must also have kept its meaning.
  for (const pattern of new Set([sent, written].filter(compiles))) {
    const compiled = new RegExp(pattern, "u");
    const differing = verdicts.find(([text, accepted]) => compiled.test(text) !== accepted);
    if (differing) return `Keel says ${differing[1]} for ${JSON.stringify(differing[0])}`;
  }
  return undefined;
}

let failed = 0;
for (const tried of cases) {
  const found = fault(tried);
  if (found) {
    failed += 1;
    console.log(`FAIL ${tried.written} is sent as ${tried.sent}, and ${found}`);
  }
}
const respelt = cases.filter(({ written, sent }) => written !== sent).length;
const verdicts = cases.flatMap((tried) => tried.verdicts);
const accepted = verdicts.filter(([, verdict]) => verdict).length;
console.log(`${respelt} patterns were respelt. Of ${verdicts.length} texts, ${accepted} matched.`);
console.log(`${cases.length - failed} passed, ${failed} failed`);
process.exit(failed > 0 ? 1 : 0);
