// Has each official client list the tools of imported OpenAPI documents, and compiles every schema
// with that client's own validator.
//
// Usage: node main.mjs XTASK_BINARY [DOCUMENT NUMBER_OF_OPERATIONS]..

import { basename } from "node:path";

import { AjvJsonSchemaValidator } from "@modelcontextprotocol/client/validators/ajv";
import { AjvJsonSchemaValidator as Validator1 } from "@modelcontextprotocol/sdk/validation/ajv";

import { clients } from "../interop/clients.mjs";

/**
 * Prints one client's list, and gives whether it has every operation and all its schemas compile.
 * @param {import("../interop/clients.mjs").ClientKind} kind
 * @param {string} command
 * @param {string} document
 * @param {number} operations
 * @returns {Promise<boolean>}
 */
async function listsAll(kind, command, document, operations) {
  /** @type {import("../interop/notes.mjs").Target} */
  const target = { command, args: ["openapi-server", document], stderr: "inherit" };
  const { client } = await kind.connect(target, () => ({ action: "decline" }));
  try {
    const { tools } = await client.listTools(undefined, { timeout: 300_000 });
    const validator = kind.name.startsWith("sdk") ? new Validator1() : new AjvJsonSchemaValidator();
    let broken = 0;
    for (const { name, inputSchema, outputSchema } of tools) {
      try {
        for (const schema of [inputSchema, outputSchema ?? {}]) {
          validator.getValidator(/** @type {any} */ (schema));
        }
      } catch (error) {
        broken += 1;
        console.error(`${name}: ${String(error).slice(0, 200)}`);
      }
    }
    const outputs = tools.filter((tool) => tool.outputSchema).length;
    const bytes = Buffer.byteLength(JSON.stringify(tools));
    console.log(
      `${basename(document)}, ${kind.name}: ${tools.length} of ${operations} tools, ` +
        `${outputs} output schemas, ${broken} tools that do not compile, ${bytes} bytes`,
    );
    return tools.length === operations && broken === 0;
  } catch (error) {
    console.log(`${basename(document)}, ${kind.name}: no list: ${String(error).slice(0, 200)}`);
    return false;
  } finally {
    await client.close();
  }
}

const [command, ...pairs] = process.argv.slice(2);
for (let index = 0; index < pairs.length; index += 2) {
  for (const kind of clients) {
    if (!(await listsAll(kind, command, pairs[index], Number(pairs[index + 1])))) {
      process.exitCode = 1;
    }
  }
}
