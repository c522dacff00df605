/** Add a score for each of so many rows, taking the numbers from two flat arrays. */
export function addScores(scores, { model_id: modelId, outputs }, rows, prediction, raw) {
  for (let row = 0; row < rows; row++) {
    scores.push({
      modelId,
      prediction: rowOf(prediction, row, outputs),
      raw: rowOf(raw, row, outputs),
    });
  }
  return scores;
}

function rowOf(numbers, row, outputs) {
  if (outputs === 1) return [numbers[row]];
  return Array.from(numbers.subarray(row * outputs, (row + 1) * outputs));
}
