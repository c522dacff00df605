/** `null`, NaN and "" (unless a category) are missing. Ids from 2^53 on must be BigInts. */
export type Value = number | bigint | boolean | string | null;

/**
 * A Map, or an object's properties, getters and inherited ones included. Those that are not the
 * model's are ignored. For a sparse file, it holds just a sparse row's entries.
 */
export type Fields = Readonly<Record<string, any>> | ReadonlyMap<string, Value>;

export interface Score {
  /** The version that gave this score. */
  modelId: string;
  /** One number, or a probability for each class of a multiclass model. */
  prediction: number[];
  /** The scores ahead of the link function. */
  raw: number[];
}

export interface Options {
  /** Fields that a record may leave out. They are then missing. */
  optional?: readonly string[];
  /** Threads for a single call to ONNX Runtime; 1 by default. */
  threads?: number;
}

export class Scorer {
  private constructor();
  /**
   * Load a native library or an ONNX file. Rejects with a ModelError if it is damaged or fails its
   * self-test. A native library is code, and runs with the rights of this process.
   */
  static open(path: string | URL, options?: Options): Promise<Scorer>;
  readonly modelId: string;
  readonly columns: { name: string; kind: "numeric" | "string" | "integer" }[];
  /** The class labels; null for a regression. A lone prediction is the second's probability. */
  readonly classes: (string | number | boolean)[] | null;
  score(record: Fields): Promise<Score>;
  scoreBatch(records: readonly Fields[]): Promise<Score[]>;
  /** Score each candidate, taking from the visitor the fields that it lacks. */
  scoreCandidates(visitor: Fields, candidates: readonly Fields[]): Promise<Score[]>;
  /**
   * Switch to another file. Rejects with a ModelError if it is unsound, or would break the callers
   * of the model in service, which then stays.
   */
  reload(path: string | URL): Promise<void>;
  /** Reload for callers that are ready for new fields or outputs. Refuses only an unsound file. */
  forceReload(path: string | URL): Promise<void>;
  close(): Promise<void>;
}

export class InputError extends Error {}
export class ModelError extends Error {}
