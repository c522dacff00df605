/** A record cannot be scored; the message names the field. */
export class InputError extends Error {
  name = "InputError";
}

/** A file cannot serve as a model, or would break the callers of the one in service. */
export class ModelError extends Error {
  name = "ModelError";
}
