// Copies of the buffers that a model mutates.
import { type DType, DTYPES } from "./dtypes.js";
import { invalidArgument } from "./errors.js";
import type { Frame } from "./frame.js";
import { checkedShape } from "./inputs.js";
import { byteCount, describe, TENSOR_WORDS, tensorAt } from "./tensors.js";

/** Each buffer by name. It is plain data, which `postMessage` and IndexedDB take. */
export type Snapshot = Record<string, { dtype: DType; shape: number[]; bytes: Uint8Array }>;

const STATE_WORDS = 1 + TENSOR_WORDS;

export function takeSnapshot(frame: Frame, session: number): Snapshot {
  const { instance } = frame;
  const [handle = 0, states = 0, count = 0] = frame.results(3, "taper_session_snapshot", session);
  try {
    const entries = Array.from({ length: count }, (_, k) => {
      const state = states + 4 * STATE_WORDS * k;
      const [name = 0] = instance.words(state, 1);
      const { dtype, shape, address } = tensorAt(instance, state + 4);
      const bytes = instance.bytes(address, byteCount(dtype, shape)).slice();
      return [instance.text(name), { dtype, shape, bytes }] as const;
    });
    return Object.fromEntries(entries);
  } finally {
    instance.invoke("taper_snapshot_free", handle);
  }
}

export function restoreSnapshot(frame: Frame, session: number, snapshot: Snapshot): void {
  const states = Object.entries(snapshot).map(([name, { dtype, shape, bytes }]) => {
    const label = `the snapshot's '${name}'`;
    if (!DTYPES.includes(dtype) || !ArrayBuffer.isView(bytes))
      throw invalidArgument(`${label} is not { dtype, shape, bytes }`);
    const sizes = checkedShape(shape, bytes.byteLength / byteCount(dtype, []), label);
    const tensor = describe(frame, { dtype, shape: sizes, address: frame.copy(bytes) });
    return [frame.text(name), ...tensor];
  });
  frame.instance.check("taper_session_restore", session, frame.words(states.flat()), states.length);
}
