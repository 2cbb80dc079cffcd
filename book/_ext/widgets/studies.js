// Loading a study that explorer_data.py wrote, and listing its models.

const LOADED = {}; // Each study's script adds its data here.
const STUDIES_FOLDER = new URL("studies/", document.currentScript.src);

// Resolves to the study, or to undefined if its file could not be loaded.
async function loadStudy(key) {
  if (!LOADED[key]) {
    await new Promise((done) => {
      const script = document.createElement("script");
      Object.assign(script, { src: new URL(`${key}.js`, STUDIES_FOLDER), onload: done, onerror: done });
      document.head.append(script);
    });
  }
  return LOADED[key];
}

function modelsOf({ columns, ...run }, idColumn, oodColumn, stepsPerPoint) {
  return columns.epoch.map((epoch, row) => ({
    ...run,
    epoch,
    head: columns.head[row],
    id: columns[idColumn][row] / stepsPerPoint,
    ood: columns[oodColumn][row] / stepsPerPoint,
  }));
}

// What is left of one run's models. Of several that are best ID, the first is kept.
function keptOfRun(models, only) {
  if (only.includes("erm") && models[0].method !== "erm") return [];
  const lastEpoch = Math.max(...models.map((model) => model.epoch));
  const kept = models.filter((model) => !only.includes("last") || model.epoch === lastEpoch);
  if (!only.includes("best")) return kept;
  return [kept.reduce((best, model) => (model.id > best.id ? model : best))];
}
