package surfacetest

import (
	"bytes"
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"io"
	"log/slog"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twinmq/twinmq/internal/broker"
	"github.com/twinmq/twinmq/internal/broker/brokertest"
)

// Many words that programs rely on are literals that no package exports. These tests read them from the source.

// literals returns the strings that match a pattern, inside the nodes of a package that are chosen. There is at least one.
func literals(t *testing.T, directory, pattern string, chosen func(ast.Node) bool) (found []string) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(Root(t), directory, "*.go"))
	must(t, err)
	wanted := regexp.MustCompile("^(?:" + pattern + ")$")
	for _, path := range slices.DeleteFunc(paths, func(path string) bool { return strings.HasSuffix(path, "_test.go") }) {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		must(t, err)
		ast.PreorderStack(file, nil, func(node ast.Node, around []ast.Node) bool {
			if literal, is := node.(*ast.BasicLit); is && literal.Kind == token.STRING && slices.ContainsFunc(around, chosen) {
				if text, _ := strconv.Unquote(literal.Value); wanted.MatchString(text) {
					found = append(found, text)
				}
			}
			return true
		})
	}
	if len(found) == 0 {
		t.Errorf("%s has no %s where it is looked for", directory, pattern)
	}
	return found
}

func isNamed(expression ast.Expr, names []string) bool {
	if selector, is := expression.(*ast.SelectorExpr); is {
		expression = selector.Sel
	}
	name, is := expression.(*ast.Ident)
	return is && slices.Contains(names, name.Name)
}

// about chooses the functions of these names and the calls to them, and what is given to variables and fields of these
// names. For a constant it chooses the whole block.
func about(names ...string) func(ast.Node) bool {
	return func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.FuncDecl:
			return isNamed(node.Name, names)
		case *ast.CallExpr:
			return isNamed(node.Fun, names)
		case *ast.KeyValueExpr:
			return isNamed(node.Key, names)
		case *ast.AssignStmt:
			return isNamed(node.Lhs[0], names)
		case *ast.ValueSpec:
			return isNamed(node.Names[0], names)
		case *ast.GenDecl:
			return node.Tok == token.CONST && slices.ContainsFunc(node.Specs, func(spec ast.Spec) bool { return isNamed(spec.(*ast.ValueSpec).Names[0], names) })
		}
		return false
	}
}

func prefixed(prefix string, words []string) (items []string) {
	for _, word := range words {
		items = append(items, prefix+word)
	}
	return items
}

func TestPromisedValues(t *testing.T) {
	var items []string
	for _, each := range [][3]string{
		{"event has kind", "internal/broker", "EventSent"},
		{"group of a migration has side", "internal/migrate", "sideOf"},
		{"member has role", "internal/adminapi", "RoleActive"},
		{"mirrored topic has phase", "internal/adminapi", "PhaseMirroring"},
		{"node has flush", "internal/adminapi", "FlushAsync"},
		{"node has role", "internal/adminapi", "NodeAlone"},
		{"obstacle has kind", "internal/migrate", "strayProducers"},
		{"rule has effect", "internal/adminapi", "Allow"},
		{"rule has operation", "internal/broker/auth", "operationNames"},
		{"rule has type", "internal/broker/auth", "typeNames"},
	} {
		items = append(items, prefixed(each[0]+"=", literals(t, each[1], ".+", about(each[2])))...)
	}
	for _, wire := range []broker.Wire{broker.Kafka, broker.RocketMQ} {
		name := strings.ToLower(wire.String())
		items = append(items, "group has holder="+name, "member has wire="+name, "message has wire="+name)
	}
	items = append(items, prefixed("user has logins=", literals(t, "internal/broker/auth", "SCRAM-.+", about("String")))...)
	items = append(items, prefixed("user has logins=", literals(t, "internal/httpapi", ".+", about("Logins")))...)
	for _, item := range items {
		if strings.Contains(item, "_") {
			t.Errorf("%s: the admin API joins words with a hyphen", item)
		}
	}
	Promise(t, "values.txt", items)
}

func TestPromisedNames(t *testing.T) {
	anywhere := func(ast.Node) bool { return true }
	Promise(t, "names.txt", slices.Concat(
		prefixed("property ", literals(t, "internal/property", "KAFKA_.+", anywhere)),
		prefixed("property ", literals(t, "internal/broker/mapping", "KAFKA_.+", anywhere)),
		prefixed("topic prefix ", []string{broker.RetryPrefix, broker.DeadLetterPrefix, broker.CheckPrefix}),
		[]string{"topic " + broker.ParkedTopic},
	))
}

func TestPromisedSpans(t *testing.T) {
	// waitOf is given an outcome, and itself chooses a step.
	waitOf := func(declared bool) func(ast.Node) bool {
		return func(node ast.Node) bool {
			_, is := node.(*ast.FuncDecl)
			return is == declared && about("waitOf")(node)
		}
	}
	// The others are chosen where many things have a name, so a new one must be added here.
	const step = "accept|check|dead-letter|delay|half|park|redrive|retry|transaction"
	Promise(t, "spans.txt", slices.Concat(
		prefixed("attribute ", literals(t, "internal/telemetry", `\w+(\.\w+)+`, about("attributesOf", "WithAttributes"))),
		prefixed("step ", literals(t, "internal/broker", ".+", waitOf(true))),
		prefixed("step ", literals(t, "internal/broker", step, about("Name", "name", "note"))),
		prefixed("twinmq.outcome ", literals(t, "internal/broker", ".+", waitOf(false))),
	))
}

func TestPromisedAuditLog(t *testing.T) {
	var items []string
	for _, directory := range []string{"internal/broker", "internal/httpapi", "kafkaapi", "namesrv", "remoting"} {
		actions := literals(t, directory, `[a-z]+\.[a-z]+`, about("Audit", "audited", "answerAudited", "action", "backupAction"))
		items = append(items, prefixed("has action=", actions)...)
	}
	items = append(items, prefixed("has outcome=", literals(t, "internal/broker", "[a-z]+", func(node ast.Node) bool {
		_, assigns := node.(*ast.AssignStmt)
		return assigns && about("result")(node)
	}))...)

	var log bytes.Buffer
	core := brokertest.Open(t, broker.Options{SegmentSize: 1 << 20, Logger: slog.New(slog.DiscardHandler), Audit: slog.NewJSONHandler(&log, nil)})
	core.Itself().Audit("topic.delete", io.EOF)
	var record map[string]string
	must(t, json.Unmarshal(log.Bytes(), &record))
	for key := range record {
		items = append(items, "field "+key)
	}
	Promise(t, "audit.txt", append(items, "has msg="+record["msg"]))
}
