package gbdtlr;

/**
 * A model's answer for one record.
 *
 * @param modelId the version that gave this score
 * @param prediction one number, or a probability for each class of a multiclass model
 * @param raw the scores ahead of the link function
 */
public record Score(String modelId, double[] prediction, double[] raw) {}
