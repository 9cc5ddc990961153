// Whatever the page shows has an address after the #, so links and the Back button work.

export function address(parts, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== "");
  const search = given.length ? `?${new URLSearchParams(given)}` : "";
  return `#/${parts.map(encodeURIComponent).join("/")}${search}`;
}

export const topicAddress = (topic) => address(["topics", topic]);
export const partitionAddress = (topic, partition) =>
  address(["topics", topic, "partitions", partition]);
export const recordsAddress = (topic, query) => address(["topics", topic, "records"], query);
export const recordAddress = (topic, partition, offset) =>
  address(["topics", topic, "partitions", partition, "records", offset]);
export const groupAddress = (group) => address(["groups", group]);
export const subjectAddress = (subject, query) => address(["schemas", subject], query);

export function currentAddress() {
  const [, path, search] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/);
  const query = Object.fromEntries(new URLSearchParams(search));
  try {
    return { parts: path ? path.split("/").map(decodeURIComponent) : [], query };
  } catch {
    return { parts: [path], query };
  }
}

// For a filter or an order, which is no step for the Back button.
export function changeQuery(changes) {
  const { parts, query } = currentAddress();
  history.replaceState(null, "", address(parts, { ...query, ...changes }));
}
