/** What would make the old version's callers fail, or misread their scores. */
export function breakingChanges(old, next, optional) {
  const changes = [];
  const compare = (what, from, to) => {
    if (from !== to) changes.push(`${what} changed from ${from} to ${to}`);
  };
  const oldKinds = new Map(old.columns.map(({ name, kind }) => [name, kind]));
  for (const { name, kind } of next.columns) {
    if (oldKinds.has(name)) compare(`field '${name}'`, oldKinds.get(name), kind);
    else if (!next.sparse && !optional.has(name)) {
      changes.push(`field '${name}' is new and not optional`);
    }
  }
  compare("the form of the rows", formOfRows(old), formOfRows(next));
  compare("the classes", JSON.stringify(old.classes), JSON.stringify(next.classes));
  compare("the number of outputs", old.outputs, next.outputs);
  compare("the link", old.link, next.link);
  return changes;
}

function formOfRows({ sparse }) {
  return sparse ? `sparse ${JSON.stringify(sparse)}` : "dense";
}
