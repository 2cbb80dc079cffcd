// Axes on a canvas.

function roundTicks({ low, high }) {
  const power = 10 ** Math.floor(Math.log10((high - low) / 6));
  const step = power * [1, 2, 5, 10].find((size) => size * power * 6 >= high - low);
  const first = Math.ceil(low / step);
  const length = Math.floor(high / step) - first + 1;
  return Array.from({ length }, (_, n) => Number(((first + n) * step).toPrecision(6)));
}

// Clears a canvas and draws its axes, each given as {low, high, title}. Returns the pen, which is
// clipped to the axes, and the functions from values to pixels.
function drawAxes(canvas, xAxis, yAxis, hasEqualScales = false) {
  const { clientWidth: width, clientHeight: height } = canvas;
  const [left, right, top, bottom] = [60, width - 14, 12, height - 46];
  if (hasEqualScales) {
    const [across, up] = [right - left, bottom - top];
    const perPixel = Math.max((xAxis.high - xAxis.low) / across, (yAxis.high - yAxis.low) / up);
    const widened = (axis, pixels) => {
      const [middle, half] = [(axis.low + axis.high) / 2, (perPixel * pixels) / 2];
      return { ...axis, low: middle - half, high: middle + half };
    };
    [xAxis, yAxis] = [widened(xAxis, across), widened(yAxis, up)];
  }
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  // Without a GPU, this draws thousands of dots much faster.
  const pen = canvas.getContext("2d", { willReadFrequently: true });
  pen.scale(devicePixelRatio, devicePixelRatio);
  const scale = ({ low, high }, from, to) => (value) =>
    from + ((value - low) / (high - low)) * (to - from);
  const x = scale(xAxis, left, right);
  const y = scale(yAxis, bottom, top);

  pen.fillStyle = "#EEEEEE";
  for (const value of roundTicks(xAxis)) pen.fillRect(x(value), top, 1, bottom - top);
  for (const value of roundTicks(yAxis)) pen.fillRect(left, y(value), right - left, 1);

  Object.assign(pen, { fillStyle: "#222222", font: "13px sans-serif", textBaseline: "middle" });
  pen.textAlign = "right";
  for (const value of roundTicks(yAxis)) pen.fillText(value, left - 6, y(value));
  pen.textAlign = "center";
  for (const value of roundTicks(xAxis)) pen.fillText(value, x(value), bottom + 12);
  pen.fillText(xAxis.title, (left + right) / 2, height - 12, right - left);
  pen.rotate(-Math.PI / 2);
  pen.fillText(yAxis.title, -(top + bottom) / 2, 12, bottom - top);
  pen.rotate(Math.PI / 2);

  pen.rect(left - 7, top, right - left + 14, bottom - top + 7); // Room for a dot on an edge.
  pen.clip();
  return { pen, x, y };
}
