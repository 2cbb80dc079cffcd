// The explorer: its controls, its scatter plot and the sentence below it.
{
  const widget = document.getElementById("widget-explorer");
  const part = (name) => document.getElementById(`explorer-${name}`);
  const fields = widget.querySelector("form").elements;
  const offerToPointer = enablePointing(part("plot"), part("ring"), part("details"));
  const valuesOf = (selector) => [...widget.querySelectorAll(selector)].map((box) => box.value);
  let study; // Undefined while one is loading.

  const view = () => ({
    study: fields.study.value,
    backbone: fields.backbone.value,
    score: fields.score.value,
    set: fields.set.value,
    only: valuesOf("[name=only]:checked"),
    hide: valuesOf("#explorer-legend input:not(:checked)"),
    equal: valuesOf("[name=equal]:checked"),
  });

  // `options` are pairs of a value and its words. The first is chosen unless `wanted` is there.
  const offer = (select, options, wanted) => {
    select.replaceChildren(...options.map(([value, words]) => new Option(words, value)));
    if (options.some(([value]) => value === wanted)) select.value = wanted;
  };

  const legendEntry = (method, checked) => {
    const box = document.createElement("input");
    Object.assign(box, { type: "checkbox", value: method, checked });
    const label = document.createElement("label");
    label.style.setProperty("--colour", METHODS[method].colour);
    label.append(box, ` ${METHODS[method].label}`);
    return label;
  };

  // Sets the controls from a view as the address spells it. Anything unknown gets its default.
  const restore = async (saved) => {
    offer(fields.study, Object.entries(TITLES), saved.study);
    fields.set.value = saved.set === "ood_val" ? "ood_val" : "ood";
    for (const box of fields.only) box.checked = (saved.only ?? "").split(",").includes(box.value);
    fields.equal.checked = saved.equal === "on";
    const key = fields.study.value;
    study = undefined;
    part("readout").textContent = "Loading…";
    widget.ariaBusy = true;
    const loaded = await loadStudy(key);
    if (key !== fields.study.value) return; // The reader has since chosen another.
    if (!loaded) {
      part("readout").textContent = "This study could not be loaded. Reload the page to try again.";
      return;
    }
    study = loaded;
    widget.ariaBusy = false;
    const distinct = (name) => [...new Set(study.runs.map((run) => run[name]))];
    const backbones = [...(study.canPool ? ["all"] : []), ...distinct("backbone")];
    offer(fields.backbone, backbones.map((name) => [name, name]), saved.backbone);
    const scores = Object.entries(study.scores).map(([name, { label }]) => [name, label]);
    offer(fields.score, scores, saved.score);
    const hidden = (saved.hide ?? "label-shift").split(",");
    const entries = distinct("method").map((name) => legendEntry(name, !hidden.includes(name)));
    part("legend").replaceChildren(...entries);
    part("label-shift").hidden = !distinct("method").includes("label-shift");
    part("source").textContent = study.source;
    draw();
  };

  // Names the methods that are drawn, or else those that are not, whichever is shorter.
  const methodsIn = (shown) => {
    const drawn = [...new Set(shown.map(({ method }) => method))];
    const left = valuesOf("#explorer-legend input").filter((method) => !drawn.includes(method));
    const names = (methods) => methods.map((method) => METHODS[method].label).join("; ");
    if (!left.length) return "every method above";
    return drawn.length <= left.length ? `${names(drawn)} only` : `every method but ${names(left)}`;
  };

  const describe = (shown, total, unit) => {
    const counted = `${shown.length.toLocaleString("en")} of ${total.toLocaleString("en")} models`;
    if (!shown.length) return `${counted}. Choose a method to draw.`;
    const signed = (value) =>
      Number.isFinite(value)
        ? `${value <= -0.005 ? "−" : "+"}${Math.abs(value).toFixed(2)}`
        : "undefined";
    const { mean, count } = spearmanWithin(shown, unit);
    const over = count ? ` (the mean over ${count})` : "";
    const together = unit === "backbone" ? "pooled" : "on this backbone";
    return (
      `Spearman's correlation is ${signed(mean)} within a ${unit}${over}, and ` +
      `${signed(spearman(shown))} ${together}. Both cover the ${counted} that are drawn, ` +
      `from ${methodsIn(shown)}.`
    );
  };

  const draw = () => {
    if (!study) return;
    const { backbone, score: scoreName, set, only, hide } = view();
    const score = study.scores[scoreName];
    const runs = study.runs
      .filter((run) => backbone === "all" || run.backbone === backbone)
      .map((run) => modelsOf(run, score.id, score[set], study.stepsPerPoint));
    const all = runs.flat();
    const ticked = runs.filter(([{ method }]) => !hide.includes(method));
    const shown = ticked.flatMap((models) => keptOfRun(models, only));

    // The axes fit the ticked methods, and stay put under the filters, to show what those discard.
    const axis = (side, name) => {
      const values = (ticked.length ? ticked.flat() : all).map((model) => model[side]);
      const sorted = Float64Array.from(values).sort();
      const margin = 0.04 * (sorted.at(-1) - sorted[0]) || 1;
      return { low: sorted[0] - margin, high: sorted.at(-1) + margin, title: `${name} (%)` };
    };
    const { pen, x, y } = drawAxes(
      part("plot"),
      axis("id", `ID ${score.idLabel}`),
      axis("ood", `OOD ${set === "ood" ? "test" : "validation"} ${score.label}`),
      fields.equal.checked,
    );
    const size = shown.length > 1000 ? 3 : 5;
    for (const isCrowd of [true, false]) {
      pen.globalAlpha = isCrowd && shown.length > 500 ? 0.4 : 0.9;
      for (const model of shown.filter(({ method }) => (method === "diverse") === isCrowd)) {
        Object.assign(model, { left: x(model.id), top: y(model.ood) });
        pen.fillStyle = METHODS[model.method].colour;
        pen.fillRect(model.left - size / 2, model.top - size / 2, size, size);
      }
    }
    offerToPointer(shown);
    const unit = backbone === "all" ? "backbone" : "seed";
    part("readout").textContent = describe(shown, all.length, unit);
  };

  widget.addEventListener("change", async ({ target }) => {
    if (target === fields.study) {
      const { study: key, set, only, equal } = view();
      await restore({ study: key, set, only: only.join(), equal: equal.join() });
    } else draw();
    if (study) writeAddress(widget, view());
  });
  followAddress(restore);
  new ResizeObserver(draw).observe(part("plot"));
}
