/** Fill so many places from `first` on, taking the numbers from two flat arrays. */
export function putScores(scores, first, rows, { model_id: modelId, outputs }, prediction, raw) {
  for (let row = 0; row < rows; row++) {
    scores[first + row] = {
      modelId,
      prediction: rowOf(prediction, row, outputs),
      raw: rowOf(raw, row, outputs),
    };
  }
  return scores;
}

function rowOf(numbers, row, outputs) {
  if (outputs === 1) return [numbers[row]];
  return Array.from(numbers.subarray(row * outputs, (row + 1) * outputs));
}
