package twinmq.compat;

import com.google.gson.Gson;
import com.google.gson.GsonBuilder;
import com.google.gson.JsonDeserializer;
import com.google.gson.JsonObject;
import com.google.gson.JsonPrimitive;
import com.google.gson.JsonSerializer;
import java.io.BufferedReader;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.Base64;
import java.util.Collection;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.ExecutionException;

/** The command loop of the protocol in README.md. Commands run one at a time; any thread may emit events. */
final class Driver {
    /** Runs one command. The result, which may be null, is sent as JSON. */
    interface Handler<A> {
        Object run(A arguments) throws Exception;
    }

    /** A producer or consumer that later commands address by name. */
    interface Resource {
        void close() throws Exception;
    }

    private record Command(String command, JsonObject arguments) { }

    private record Name(String name) { }

    private static final Gson JSON = new GsonBuilder()
        .registerTypeAdapter(byte[].class, (JsonSerializer<byte[]>) (bytes, type, context) ->
            new JsonPrimitive(Base64.getEncoder().encodeToString(bytes)))
        .registerTypeAdapter(byte[].class, (JsonDeserializer<byte[]>) (text, type, context) ->
            Base64.getDecoder().decode(text.getAsString()))
        .create();

    private final PrintStream output =
        new PrintStream(new FileOutputStream(FileDescriptor.out), true, StandardCharsets.UTF_8);
    private final Map<String, Handler<JsonObject>> handlers = new HashMap<>();
    private final Map<String, Resource> resources = new HashMap<>();

    Driver() {
        // Libraries that print must not break the protocol.
        System.setOut(System.err);
        handle("close", Name.class, arguments -> {
            find(arguments.name(), Resource.class).close();
            return null;
        });
    }

    <A> void handle(String command, Class<A> type, Handler<A> handler) {
        handlers.put(command, arguments -> handler.run(JSON.fromJson(arguments, type)));
    }

    /** Keeps a resource for later commands, and returns the name that is its command's result. */
    String keep(String name, Resource resource) {
        resources.put(name, resource);
        return name;
    }

    <R> R find(String name, Class<R> type) {
        Resource resource = resources.get(name);
        if (!type.isInstance(resource)) {
            throw new IllegalArgumentException(name + " is no " + type.getSimpleName());
        }
        return type.cast(resource);
    }

    void received(String name, Message message) {
        write(Map.of("event", "received", "name", name, "message", message));
    }

    void assigned(String name, Collection<Integer> partitions) {
        write(Map.of("event", "assigned", "name", name, "partitions", partitions));
    }

    void failed(String name, Exception cause) {
        write(Map.of("event", "failed", "name", name, "error", describe(cause)));
    }

    /** Serves until the input ends, then ends the process, whatever threads the client left running. */
    void serve() throws IOException {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            write(run(JSON.fromJson(line, Command.class)));
        }
        Runtime.getRuntime().halt(0);
    }

    private Map<String, Object> run(Command command) {
        Handler<JsonObject> handler = handlers.get(command.command());
        if (handler == null) {
            return Map.of("error", "unknown command " + command.command());
        }
        try {
            Object result = handler.run(command.arguments());
            return result == null ? Map.of() : Map.of("result", result);
        } catch (Exception cause) {
            return Map.of("error", describe(cause));
        }
    }

    private static String describe(Exception cause) {
        return (cause instanceof ExecutionException ? cause.getCause() : cause).toString();
    }

    private void write(Map<String, Object> line) {
        output.println(JSON.toJson(line));
    }
}
