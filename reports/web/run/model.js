// The run, sorted into lanes and tracks that can be searched by time.
// `Packed` mirrors src/timeline/html.rs. Times are nanoseconds.

/**
 * @typedef {object} Packed
 * @property {import("../blocks.js").Report} report
 * @property {string | null} command
 * @property {{ expected: string, observed: string } | null} breach
 * @property {[name: string, isServer: boolean][]} lanes
 * @property {[lane: number, from: number, role: string, label: string][]} bands
 * @property {[lanes: number[], from: number, until: number | null, kind: string, text: string][]} faults
 * @property {[lane: number | null, at: number, until: number | null, kind: string, text: string,
 *   details: number[]][]} events
 * @property {[name: string, value: string][]} details
 * @property {[from: number, to: number, sent: number, arrived: number | null, channel: string,
 *   text: string][]} messages
 * @property {[lane: number | null, at: number, weight: string, text: string, source: number | null][]} story
 */

/**
 * Anything that can be clicked.
 * @typedef {object} Item
 * @property {Lane | null} lane
 * @property {number} at
 * @property {number} until
 * @property {string} kind Names its colour.
 * @property {string} text
 * @property {string} [label] Drawn in place of the text.
 * @property {number[]} [details]
 * @property {Track} [track]
 * @property {Lane} [to] For a message.
 * @property {boolean} [lost] For a message that was never read.
 */

/**
 * A row of a lane, in the order of `at`. `reach[i]` is the latest end among the first i + 1 items.
 * @typedef {{ shape: Shape, items: Item[], reach: number[], top: number, height: number }} Track
 * @typedef {"fault" | "band" | "bar" | "mark" | "tick"} Shape
 * @typedef {{ name: string, isServer: boolean, items: Item[], tracks: Track[], top: number,
 *   height: number, middle: number }} Lane
 * @typedef {{ at: number, weight: string, text: string, item: Item }} StoryLine
 * @typedef {ReturnType<typeof unpack>} Run
 */

/** Overlapping items get up to this many rows in a lane, and share them beyond that. */
const MOST_ROWS = 4;

/**
 * The first index in 0..length for which `isPast` holds. It must hold for all later ones.
 * @param {number} length
 * @param {(index: number) => boolean} isPast
 */
export function bisect(length, isPast) {
  let [low, high] = [0, length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (isPast(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** @type {(a: Item, b: Item) => number} */
const byStart = (a, b) => a.at - b.at;

/**
 * @param {Shape} shape
 * @param {Item[]} items
 * @param {number} mostRows
 */
function pack(shape, items, mostRows) {
  /** @type {Track[]} */
  const tracks = [];
  /** @param {Track} track */
  const endOf = (track) => track.reach.at(-1) ?? 0;
  for (const item of items.sort(byStart)) {
    let track = tracks.find((row) => endOf(row) <= item.at);
    if (!track && tracks.length < mostRows) tracks.push((track = { shape, items: [], reach: [], top: 0, height: 0 }));
    track ??= tracks.reduce((best, row) => (endOf(row) < endOf(best) ? row : best));
    track.reach.push(Math.max(endOf(track), item.until));
    track.items.push(item);
    item.track = track;
  }
  return tracks;
}

/**
 * @param {Lane} lane
 * @param {Item[]} bands
 * @param {Item[]} faults
 */
function fill(lane, bands, faults) {
  bands.sort(byStart).forEach((band, index) => (band.until = bands[index + 1]?.at ?? band.until));
  const instants = lane.items.sort(byStart).filter((item) => item.until === item.at);
  const moments = Map.groupBy(instants, ({ kind }) => (["note", "transaction", "loss"].includes(kind) ? kind : "other"));
  lane.tracks = [
    ...pack("fault", faults, MOST_ROWS),
    ...pack("band", bands.filter((band) => band.kind !== "unknown"), 1),
    ...pack("bar", lane.items.filter((item) => item.until > item.at), MOST_ROWS),
    ...pack("mark", moments.get("other") ?? [], 1),
    ...pack("mark", moments.get("note") ?? [], 1),
    ...pack("tick", moments.get("transaction") ?? [], 1),
    ...pack("mark", moments.get("loss") ?? [], 1),
  ];
}

/**
 * The item that a line of the story tells of, or else a place for the line itself.
 * @param {Lane | null} lane
 * @param {number} at
 * @param {string} text
 * @returns {Item}
 */
function subjectOf(lane, at, text) {
  const items = lane?.items ?? [];
  const place = (/** @type {number} */ time) => bisect(items.length, (index) => items[index].at >= time);
  const atOnce = items.slice(place(at), place(at + 1));
  return atOnce.find((item) => text.includes(item.text)) ?? atOnce[0] ?? { lane, at, until: at, kind: "note", text };
}

/** @param {Packed} packed */
function endOfRun({ events, bands, story, messages }) {
  let end = 1e6;
  for (const [, at, until] of events) end = Math.max(end, until ?? at);
  for (const [, at] of [...bands, ...story]) end = Math.max(end, at);
  for (const [, , sent, arrived] of messages) end = Math.max(end, arrived ?? sent);
  return end;
}

/**
 * Frames that were sent together and read together make one arrow, with a line for each.
 * @param {Packed} packed
 * @param {Lane[]} lanes
 * @param {number} end
 */
function bundle({ messages }, lanes, end) {
  const bundles = Map.groupBy(messages.filter(([, , sent]) => sent < end), (message) => message.slice(0, 5).join());
  return [...bundles.values()].map(/** @returns {Item} */ (frames) => {
    const [from, to, at, arrived, kind, first] = frames[0];
    const label = first.split(": ")[0] + (frames.length > 1 ? ` +${frames.length - 1}` : "");
    const text = frames.map((frame) => frame[5]).join("\n");
    return { lane: lanes[from], to: lanes[to], at, until: arrived ?? at, lost: arrived === null, kind, label, text };
  });
}

/** @param {Packed} packed */
export function unpack(packed) {
  const end = endOfRun(packed);
  /** @type {Lane[]} */
  const lanes = packed.lanes.map(([name, isServer]) =>
    ({ name, isServer, items: [], tracks: [], top: 0, height: 0, middle: 0 }));
  const laneAt = (/** @type {number | null} */ index) => (index === null ? null : lanes[index]);

  /** @type {Item[]} */
  const events = packed.events.map(([lane, at, until, kind, text, details]) =>
    ({ lane: laneAt(lane), at, until: until ?? at, kind, text, details }));
  for (const event of events) event.lane?.items.push(event);
  /** @type {Item[]} */
  const bands = packed.bands.map(([lane, at, kind, text]) => ({ lane: lanes[lane], at, until: end, kind, text }));
  /** @type {Item[][]} */
  const faults = packed.faults.map(([struck, at, until, label, text]) =>
    struck.map((lane) => ({ lane: lanes[lane], at, until: until ?? end, kind: "fault", label, text })));
  const [bandsOf, faultsOf] = [bands, faults.flat()].map((items) => Map.groupBy(items, (item) => item.lane));
  for (const lane of lanes) fill(lane, bandsOf.get(lane) ?? [], faultsOf.get(lane) ?? []);

  const messages = bundle(packed, lanes, end);
  const channels = [...Map.groupBy(messages.sort(byStart), (message) => message.kind)].map(([name, bySending]) =>
    ({ name, isOn: name !== "ping", bySending, byArrival: bySending.toSorted((a, b) => a.until - b.until) }));

  /** @type {StoryLine[]} */
  const story = packed.story.map(([lane, at, weight, text, source]) => {
    const own = weight === "breach" ? { lane: laneAt(lane), at, until: at, kind: weight, text } : undefined;
    const listed = source === null ? own : weight === "fault" ? faults[source][0] : events[source];
    return { at, weight, text, item: listed ?? subjectOf(laneAt(lane), at, text) };
  });
  return {
    end,
    lanes,
    channels,
    story,
    details: packed.details,
    phases: events.filter((event) => !event.lane),
    evidence: story.filter((line) => line.weight === "evidence"),
    breach: story.find((line) => line.weight === "breach"),
  };
}
