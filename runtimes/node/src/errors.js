/** A record cannot be scored; the message names the field. */
export class InputError extends Error {
  name = "InputError";
}

/** A file cannot serve as a model. */
export class ModelError extends Error {
  name = "ModelError";
}
