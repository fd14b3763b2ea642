// The other end of _node.py: each line of input is a function's body with its values, in JSON.
import { openAsBlob } from "node:fs";
import { createInterface } from "node:readline";

const folder = process.argv[2];
const tessera = await import(`${folder}/tessera.js`);
const { ARRAYS } = await import(`${folder}/lib/tensors.js`);
const AsyncFunction = (async () => {}).constructor;
const scope = { ...tessera, openAsBlob, kept: {} };

const fromBase64 = (text) => new Uint8Array(Buffer.from(text, "base64"));
const toBase64 = (view) => Buffer.from(view.buffer, view.byteOffset, view.byteLength).toString("base64");

function decode(_, value) {
  if (value?.$bytes === undefined) return value;
  const bytes = fromBase64(value.$bytes);
  return value.dtype ? { data: new ARRAYS[value.dtype](bytes.buffer), shape: value.shape } : bytes;
}

function encode(_, value) {
  if (typeof value === "bigint") return { $integer: String(value) };
  if (ArrayBuffer.isView(value)) return { $bytes: toBase64(value) };
  if (ArrayBuffer.isView(value?.data)) return { ...value, data: undefined, $bytes: toBase64(value.data) };
  return value;
}

for await (const line of createInterface({ input: process.stdin })) {
  const { body, values } = JSON.parse(line, decode);
  const names = { ...scope, ...values };
  const answer = await new AsyncFunction(...Object.keys(names), body)(...Object.values(names)).then(
    (result) => ({ result }),
    (error) => (error instanceof tessera.Refusal ? { refusal: [error.code, error.message] } : { error: error.stack }),
  );
  console.log(JSON.stringify(answer, encode));
}
