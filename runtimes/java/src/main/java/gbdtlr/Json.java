package gbdtlr;

import com.google.gson.FieldNamingPolicy;
import com.google.gson.Gson;
import com.google.gson.GsonBuilder;
import com.google.gson.Strictness;
import com.google.gson.reflect.TypeToken;
import com.google.gson.stream.JsonReader;
import java.io.IOException;
import java.math.BigInteger;
import java.util.Map;

/** JSON that keeps all 64 bits of an id. */
final class Json {
  static final Gson GSON =
      new GsonBuilder()
          .setStrictness(Strictness.STRICT)
          .setFieldNamingPolicy(FieldNamingPolicy.LOWER_CASE_WITH_UNDERSCORES)
          .setObjectToNumberStrategy(Json::readNumber)
          .create();

  private Json() {}

  static Map<String, Object> parseRecord(String line) {
    Map<String, Object> record = GSON.fromJson(line, new TypeToken<Map<String, Object>>() {});
    if (record == null) {
      throw new IllegalArgumentException("A line must hold one JSON object.");
    }
    return record;
  }

  private static Number readNumber(JsonReader reader) throws IOException {
    String text = reader.nextString();
    if (!text.matches("-?\\d+")) {
      return Double.valueOf(text);
    }
    var whole = new BigInteger(text);
    return whole.bitLength() < Long.SIZE ? (Number) whole.longValue() : whole;
  }
}
