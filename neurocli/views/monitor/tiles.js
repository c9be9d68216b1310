// The traces, in quarter-second pictures. Each is drawn once, so scrolling costs the same for any number of channels.

export const TILE_SECONDS = 0.25;
const MISSING = -32768;
const OVERLAP = 2; // columns from each neighbour, so that lines join
const REACH = 4; // rows that a trace may stray from its own

export class Tiles {
  #tiles = new Map();
  newest = null;

  constructor(layout) {
    this.count = layout.channels.length;
    this.step = layout.step_uv;
  }

  add({ t, dt, data }) {
    const text = atob(data);
    const bytes = new Uint8Array(text.length);
    for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
    const values = new Int16Array(bytes.buffer);
    const size = 2 * this.count;
    for (let i = 0; i * size < values.length; i++) {
      const at = t + i * dt;
      const column = { t: at, dt, values: values.subarray(i * size, (i + 1) * size) };
      const [first, last] = [-1, 1].map((side) => Math.floor((at + side * OVERLAP * dt) / TILE_SECONDS));
      for (let index = first; index <= last; index++) {
        if (!this.#tiles.has(index)) this.#tiles.set(index, { columns: [] });
        this.#tiles.get(index).columns.push(column);
        this.#tiles.get(index).look = null;
      }
      this.newest = at;
    }
  }

  forgetBefore(t) {
    for (const index of this.#tiles.keys()) if (index < t / TILE_SECONDS) this.#tiles.delete(index);
  }

  // The swing, in µV, that four moments in five stay within. Blinks and one wild channel do not move it.
  typicalSize() {
    const sizes = [];
    for (const { columns } of this.#tiles.values()) {
      for (let channel = 0; channel < this.count; channel += Math.ceil(this.count / 16)) {
        let most = 0;
        for (const { values } of columns) {
          if (values[2 * channel] !== MISSING) most = Math.max(most, -values[2 * channel], values[2 * channel + 1]);
        }
        if (most) sizes.push(2 * most * this.step);
      }
    }
    return sizes.sort((a, b) => a - b)[Math.floor(0.8 * sizes.length)];
  }

  picture(index, look) {
    const tile = this.#tiles.get(index);
    if (tile && tile.look !== look) this.#draw(tile, index, look);
    return tile?.canvas;
  }

  #draw(tile, index, look) {
    const { tileWidth, height, rows, rowHeight, middleOf, microvolts, lineWidth } = look;
    tile.look = look;
    tile.canvas = Object.assign(tile.canvas ?? document.createElement("canvas"), { width: tileWidth, height });
    const pen = Object.assign(tile.canvas.getContext("2d"), { lineWidth, lineJoin: "bevel", strokeStyle: look.colour });
    const gain = (this.step * rowHeight) / microvolts;
    const reach = Math.max(REACH * rowHeight, height / 8);
    rows.forEach((channel, row) => {
      const y = (value) => middleOf(row) - Math.max(-reach, Math.min(reach, value * gain));
      let [before, last] = [-Infinity, 0];
      pen.beginPath();
      for (const { t, dt, values } of tile.columns) {
        const [low, high] = [values[2 * channel], values[2 * channel + 1]];
        if (low === MISSING) continue;
        const x = (t / TILE_SECONDS - index) * tileWidth;
        const [near, far] = Math.abs(low - last) < Math.abs(high - last) ? [low, high] : [high, low];
        pen[t - before > 2.5 * dt ? "moveTo" : "lineTo"](x, y(near));
        if (far !== near) pen.lineTo(x + (dt / 2 / TILE_SECONDS) * tileWidth, y(far));
        [before, last] = [t, far];
      }
      pen.stroke();
    });
  }
}
