// The sliders: both risks of a linear model that gains one spurious feature.
{
  const widget = document.getElementById("widget-theorem");
  const canvas = widget.querySelector("canvas");
  const sliders = [...widget.querySelectorAll("input")];
  const LINES = {
    ood: { label: "OOD risk", colour: "#D55E00", style: "solid" },
    id: { label: "ID risk", colour: "#0072B2", style: "solid" },
    without: { label: "both risks without the feature", colour: "#666666", style: "dotted" },
    threshold: { label: "threshold", colour: "#222222", style: "dashed" },
  };
  const DASHES = { solid: [], dotted: [2, 3], dashed: [6, 4] };

  const view = () => Object.fromEntries(sliders.map(({ name, value }) => [name, Number(value)]));

  const describe = ({ s2, u }, id, ood, threshold) => {
    const side = u > threshold ? "A trade-off" : "Both improve";
    const where =
      threshold > 0
        ? `The threshold is at u = ${threshold.toFixed(2)}.`
        : "With this offset, the feature hurts at every u.";
    return (
      `${Math.abs(u - threshold) < 1e-9 ? "On the threshold" : side}. From ${s2.toFixed(3)}, ` +
      `the ID risk goes to ${id.toFixed(3)} and the OOD risk to ${ood.toFixed(3)}. ${where}`
    );
  };

  const draw = () => {
    const { s2, v, u, mu } = view();
    const id = 1 / (1 / s2 + 1 / v);
    const ood = (variance) => id ** 2 * (1 / s2 + (variance + mu ** 2) / v ** 2);
    const threshold = s2 + 2 * v - mu ** 2;
    const right = Number(widget.querySelector("[name=u]").max);
    const top = Math.max(2.2 * s2, 1.1 * ood(u));
    const { pen, x, y } = drawAxes(
      canvas,
      { low: 0, high: right, title: "u, the feature's noise variance OOD" },
      { low: 0, high: top, title: "risk (lower is better)" },
    );
    const stroke = ({ colour, style }, [x0, y0], [x1, y1]) => {
      Object.assign(pen, { strokeStyle: colour, lineWidth: 2 }).setLineDash(DASHES[style]);
      pen.stroke(new Path2D(`M ${x(x0)} ${y(y0)} L ${x(x1)} ${y(y1)}`));
    };
    stroke(LINES.without, [0, s2], [right, s2]);
    if (threshold > 0) stroke(LINES.threshold, [threshold, 0], [threshold, top]);
    for (const [line, risk] of [[LINES.id, () => id], [LINES.ood, ood]]) {
      stroke(line, [0, risk(0)], [right, risk(right)]);
      pen.fillStyle = line.colour;
      pen.beginPath();
      pen.arc(x(u), y(risk(u)), 6, 0, 2 * Math.PI);
      pen.fill();
    }
    for (const { name, value } of sliders) widget.querySelector(`#${name}-value`).value = value;
    widget.querySelector("#theorem-readout").textContent = describe(view(), id, ood(u), threshold);
  };

  for (const { label, colour, style } of Object.values(LINES)) {
    const entry = Object.assign(document.createElement("span"), { textContent: label });
    entry.style.setProperty("--line", `2px ${style} ${colour}`);
    widget.querySelector("#theorem-legend").append(entry);
  }
  widget.addEventListener("input", draw);
  widget.addEventListener("change", () => writeAddress(widget, view()));
  followAddress((saved) => {
    for (const slider of sliders) {
      const value = parseFloat(saved[slider.name]);
      slider.value = Number.isFinite(value) ? value : slider.defaultValue;
    }
    draw();
  });
  new ResizeObserver(draw).observe(canvas);
}
