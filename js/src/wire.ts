// Reads the messages that modeldbg/views/wire.py writes.

const TYPES = {
  int8: Int8Array,
  uint8: Uint8Array,
  int16: Int16Array,
  uint16: Uint16Array,
  int32: Int32Array,
  uint32: Uint32Array,
  int64: BigInt64Array,
  uint64: BigUint64Array,
  float32: Float32Array,
  float64: Float64Array,
};

export function unpack<T>(message: ArrayBufferView): T {
  // Copied, since a typed array needs an aligned start and a view into a socket's frame has none.
  const bytes = new Uint8Array(message.buffer, message.byteOffset, message.byteLength).slice();
  const body = 4 + new DataView(bytes.buffer).getUint32(0, true);
  const json = new TextDecoder().decode(bytes.subarray(4, body));
  if (body === bytes.length) return JSON.parse(json);
  return JSON.parse(
    json,
    (_, value) =>
      value?.$array
        ? new TYPES[value.$array as keyof typeof TYPES](bytes.buffer, body + value.offset, value.length)
        : value,
  );
}
