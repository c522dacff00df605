package gbdtlr;

import com.google.gson.JsonParseException;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.List;
import java.util.Set;

/** Scores JSON Lines from standard input. */
public final class ScoreCommand {
  private ScoreCommand() {}

  public static void main(String[] arguments) {
    if (arguments.length == 0) {
      fail("usage: java -jar gbdtlr.jar MODEL [OPTIONAL_FIELD ...] < records.jsonl");
    }
    var optional = Set.copyOf(List.of(arguments).subList(1, arguments.length));
    var lines = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    long number = 0;
    try (Scorer scorer = Scorer.open(Path.of(arguments[0]), optional, 1)) {
      for (String line; (line = lines.readLine()) != null; ) {
        number++;
        if (!line.isBlank()) {
          System.out.println(Json.GSON.toJson(scorer.score(Json.parseRecord(line))));
        }
        if (System.out.checkError()) {
          throw new IOException("Cannot write the scores.");
        }
      }
    } catch (IOException | ModelException | IllegalArgumentException | JsonParseException error) {
      fail((number == 0 ? "" : "line " + number + ": ") + error.getMessage());
    }
  }

  private static void fail(String message) {
    System.err.println(message);
    System.exit(2);
  }
}
