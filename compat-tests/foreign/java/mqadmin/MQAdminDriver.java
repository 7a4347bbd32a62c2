package twinmq.compat;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import org.apache.rocketmq.tools.command.MQAdminStartup;

/** Runs Apache's mqadmin, many command lines in one JVM. The only argument is the name server's address. */
final class MQAdminDriver {
    private record Run(List<String> words) { }

    /** The tool's commands keep state from one run to the next, so each run must make its own. */
    private static final class Commands extends MQAdminStartup {
        static void discard() {
            SUB_COMMANDS.clear();
        }
    }

    private MQAdminDriver() { }

    public static void main(String[] arguments) throws IOException {
        Driver driver = new Driver();
        driver.handle("run", Run.class, run -> run(run.words(), arguments[0]));
        driver.serve();
    }

    /** Returns all that the command printed. It reports a failure only by printing it. */
    private static String run(List<String> words, String nameServer) {
        List<String> line = new ArrayList<>(words);
        line.addAll(List.of("-n", nameServer));
        ByteArrayOutputStream printed = new ByteArrayOutputStream();
        PrintStream log = System.err;
        try (PrintStream capture = new PrintStream(printed, true, StandardCharsets.UTF_8)) {
            System.setOut(capture);
            System.setErr(capture);
            Commands.discard();
            MQAdminStartup.main(line.toArray(String[]::new));
        } finally {
            System.setOut(log);
            System.setErr(log);
        }
        return printed.toString(StandardCharsets.UTF_8);
    }
}
