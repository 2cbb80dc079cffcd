// Spearman's correlation between the ID and OOD scores of models.

// Tied values share their mean rank.
function centredRanks(values) {
  const [first, last] = [new Map(), new Map()];
  Float64Array.from(values).sort().forEach((value, rank) => {
    if (!first.has(value)) first.set(value, rank);
    last.set(value, rank);
  });
  return values.map((value) => (first.get(value) + last.get(value) - values.length + 1) / 2);
}

// NaN if either score is constant.
function spearman(models) {
  const [x, y] = ["id", "ood"].map((side) => centredRanks(models.map((model) => model[side])));
  const dot = (a, b) => a.reduce((total, value, i) => total + value * b[i], 0);
  return dot(x, y) / Math.sqrt(dot(x, x) * dot(y, y));
}

// The mean over each backbone, or each seed, in which the correlation is defined.
function spearmanWithin(models, unit) {
  const names = [...new Set(models.map((model) => model[unit]))];
  const values = names
    .map((name) => spearman(models.filter((model) => model[unit] === name)))
    .filter(Number.isFinite);
  return { mean: values.reduce((a, b) => a + b, 0) / values.length, count: values.length };
}
