/** An element that must exist. */
export function at<T>(items: readonly T[], index: number): T {
  const item = items[index];
  if (item === undefined) throw new RangeError(`no element ${index} among ${items.length}`);
  return item;
}

export function sum<T>(items: readonly T[], measure: (item: T) => number): number {
  return items.reduce((total, item) => total + measure(item), 0);
}

// These two spread no arguments, as `Math.max(...items)` would, so they take lists of any length.

export function most<T>(items: readonly T[], measure: (item: T) => number, floor = 0): number {
  return items.reduce((best, item) => Math.max(best, measure(item)), floor);
}

export function least<T>(
  items: readonly T[],
  measure: (item: T) => number,
  ceiling = Infinity,
): number {
  return items.reduce((best, item) => Math.min(best, measure(item)), ceiling);
}

export function unique<T>(items: Iterable<T>): T[] {
  return [...new Set(items)];
}

/** The map's entry, which is made if it is missing. */
export function entry<K, V>(map: Map<K, V>, key: K, make: () => NoInfer<V>): V {
  const value = map.get(key) ?? make();
  map.set(key, value);
  return value;
}

export function clamp(value: number, low: number, high: number): number {
  return Math.min(Math.max(value, low), high);
}
