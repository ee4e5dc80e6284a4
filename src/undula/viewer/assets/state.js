// What the page shows. Parts change it with `set`, and react to it with `on`.

export const state = {
  recording: null, // the server's summary of it
  review: null, // its items to check, and a summary of each track
  traces: null, // of the first selected track
  frame: 0, // where the playhead is
  shown: null, // the frame that is drawn, with its image, worms and excluded worms; it may lag behind the playhead
  selected: [], // up to two track ids
  range: null, // [first, last]
  boundRange: null, // the range, if it came with an item or an edit has used it
  reviewItem: null,
  playing: false,
  speed: 1,
  follow: false,
  overlay: true,
  boost: false,
  tool: null,
  panel: "check",
  wellColours: null,
  tables: null, // the server's status of the tables and analyses
};

const listeners = [];

export function on(keys, react) {
  listeners.push({ keys: keys.split(" "), react });
}

export function set(changes) {
  const before = { ...state };
  Object.assign(state, changes);
  for (const { keys, react } of listeners) {
    if (keys.some((key) => key in changes && before[key] !== changes[key])) react(before);
  }
}

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** The item before or after the one at `index`, in a ring. From -1, it is the last or the first. */
export const neighbour = (items, index, step) =>
  items.at((index < 0 ? Math.min(step, 0) : index + step) % items.length);

export const selectedTracks = () => state.selected.map((id) => state.recording.byId.get(id));

export function select(id, asSecond = false) {
  const [first] = state.selected;
  set({ selected: asSecond && first !== undefined && first !== id ? [first, id] : [id] });
}

export function seek(frame) {
  if (state.recording) set({ frame: clamp(Math.round(frame), 0, state.recording.frames - 1) });
}

// Okabe and Ito's colours, lightened for a dark background. Yellow is kept for heads.
const COLOURS = ["#56b4e9", "#e69f00", "#2fc79b", "#e58fc0", "#ff7a33", "#a9a4ff"];

export const colourOf = (id) => COLOURS.at((id - 1) % COLOURS.length);

/** The unit of length of the tables, and how many of it make one unit of the stored tracks. */
export function lengthUnit() {
  const { scale } = state.recording;
  return scale ? { unit: "µm", scale } : { unit: "px", scale: 1 };
}
