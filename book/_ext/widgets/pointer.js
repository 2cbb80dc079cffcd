// Pointing at a model, by mouse, finger or arrow keys. Returns a function that takes the models in
// view, each with its `left` and `top` on the canvas.
function enablePointing(canvas, ring, details) {
  const REACH = 30; // Pixels.
  let models = [];
  let current = -1;

  function pointAt(position) {
    current = position;
    const model = models[position];
    ring.hidden = !model;
    if (!model) {
      details.textContent = "Point at a model for its details, or use the arrow keys.";
      return;
    }
    const { method, backbone, seed, head, epoch, id, ood, left, top } = model;
    Object.assign(ring.style, { left: `${left}px`, top: `${top}px` });
    details.textContent =
      `${METHODS[method].label}, backbone ${backbone}, seed ${seed}, head ${head}, ` +
      `epoch ${epoch}: ID ${id.toFixed(1)}%, OOD ${ood.toFixed(1)}%.`;
  }

  for (const type of ["pointermove", "pointerdown"]) {
    canvas.addEventListener(type, ({ offsetX, offsetY }) => {
      const distances = models.map(({ left, top }) => Math.hypot(left - offsetX, top - offsetY));
      pointAt(distances.indexOf(distances.reduce((a, b) => Math.min(a, b), REACH)));
    });
  }
  canvas.addEventListener("keydown", (event) => {
    const last = models.length - 1;
    const from = current < 0 ? last + 1 : current;
    const to = { ArrowLeft: from - 1, ArrowRight: from + 1, Home: 0, End: last }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    event.stopPropagation(); // The theme would turn the page.
    pointAt(Math.max(0, Math.min(last, to)));
  });

  return (inView) => {
    models = [...inView].sort((a, b) => a.id - b.id);
    pointAt(-1);
  };
}
