package twinmq.compat;

import com.alibaba.fastjson2.JSON;
import java.io.IOException;
import java.io.StringReader;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import org.apache.rocketmq.common.message.MessageDecoder;
import org.apache.rocketmq.filter.FilterFactory;
import org.apache.rocketmq.filter.expression.EvaluationContext;
import org.apache.rocketmq.filter.expression.Expression;
import org.apache.rocketmq.filter.expression.MQFilterException;
import org.apache.rocketmq.filter.parser.ParseException;
import org.apache.rocketmq.filter.parser.SelectorParser;
import org.apache.rocketmq.filter.parser.SelectorParserConstants;
import org.apache.rocketmq.filter.parser.Token;
import org.apache.rocketmq.filter.parser.TokenMgrError;

/** Reads the trials of stock_test.go from standard input, and prints rocketmq-filter's verdict on each case. */
public final class Oracle {
    public record Trial(List<Map<String, String>> messages, List<List<String>> cases) { }

    private record Context(Map<String, String> properties) implements EvaluationContext {
        @Override
        public Object get(String name) {
            return properties.get(name);
        }

        @Override
        public Map<String, Object> keyValues() {
            return Map.copyOf(properties);
        }
    }

    private Oracle() { }

    public static void main(String[] arguments) throws IOException, ParseException {
        for (Trial trial : JSON.parseArray(new String(System.in.readAllBytes(), StandardCharsets.UTF_8), Trial.class)) {
            // The broker sees properties only after their trip over the wire.
            List<Context> messages = trial.messages().stream().map(MessageDecoder::messageProperties2String)
                .map(MessageDecoder::string2messageProperties).map(Context::new).toList();
            for (List<String> each : trial.cases()) {
                System.out.println(verdict(each.get(0), messages));
            }
        }
    }

    private static String verdict(String source, List<Context> messages) throws ParseException {
        Expression expression;
        try {
            expression = FilterFactory.INSTANCE.get("SQL92").compile(source);
        } catch (MQFilterException refusal) {
            return "refused";
        }
        if (!readsToTheEnd(source)) {
            return "unread";
        }
        return messages.stream().map(message -> outcome(expression, message)).collect(Collectors.joining());
    }

    /** Reports whether the parser leaves nothing but a comment that runs to the end of the source. */
    private static boolean readsToTheEnd(String source) throws ParseException {
        SelectorParser parser = new SelectorParser(new StringReader(source));
        parser.JmsSelector();
        Token next = parser.getNextToken();
        if (!"-".equals(next.image)) {
            return next.kind == SelectorParserConstants.EOF;
        }
        try {
            Token second = parser.getNextToken();
            return "-".equals(second.image) && second.beginLine == next.beginLine
                && second.beginColumn == next.beginColumn + 1;
        } catch (TokenMgrError notAToken) {
            return false;
        }
    }

    private static String outcome(Expression expression, Context message) {
        try {
            Object result = expression.evaluate(message);
            if (result == null) {
                return "N";
            }
            return Boolean.TRUE.equals(result) ? "T" : "F";
        } catch (Exception failure) {
            return "E";
        }
    }
}
