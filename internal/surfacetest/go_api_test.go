package surfacetest

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"strings"
	"testing"
)

func isInternal(of *types.Package) bool { return strings.Contains(of.Path()+"/", "/internal/") }

// api describes one package. It leaves out what no importer can depend on: the names of parameters, and of types
// that are internal or unexported.
type api struct {
	own   *types.Package
	items []string
	// aliases has the exported name of each internal type that has one.
	aliases map[string]string
}

func describePackage(own *types.Package) []string {
	a := &api{own: own, aliases: map[string]string{}}
	var exported []types.Object
	for _, name := range own.Scope().Names() {
		if object := own.Scope().Lookup(name); object.Exported() {
			exported = append(exported, object)
			if alias, is := object.(*types.TypeName); is && alias.IsAlias() {
				a.aliases[types.Unalias(alias.Type()).String()] = name
			}
		}
	}
	for _, object := range exported {
		switch object := object.(type) {
		case *types.Const:
			// The release of RocketMQ that is reported to peers rises with what TwinMQ can do.
			if own.Path() == module+"/protocol/rocketmq" && object.Name() == "Version" {
				a.add("const %s %s", object.Name(), a.spell(object.Type()))
				continue
			}
			a.add("const %s %s = %s", object.Name(), a.spell(object.Type()), object.Val().ExactString())
		case *types.Var:
			a.add("var %s %s", object.Name(), a.spell(object.Type()))
		case *types.Func:
			a.add("func %s%s", object.Name(), a.signature(object.Signature()))
		case *types.TypeName:
			a.describeType(object)
		}
	}
	return a.items
}

func (a *api) add(format string, arguments ...any) {
	path := strings.TrimPrefix(strings.Replace(a.own.Path()+"/", module+"/", "/", 1), "/")
	if path == "" {
		path = a.own.Name()
	}
	a.items = append(a.items, strings.TrimSuffix(path, "/")+": "+fmt.Sprintf(format, arguments...))
}

func (a *api) describeType(object *types.TypeName) {
	name, kind := object.Name(), types.Unalias(object.Type())
	named, isNamed := kind.(*types.Named)
	if !isNamed || named.Obj() != object && !isHidden(named.Obj()) {
		a.add("type %s = %s", name, a.spell(kind))
		return
	}
	if structure, is := kind.Underlying().(*types.Struct); is {
		a.add("type %s%s struct", name, a.typeParameters(named.TypeParams()))
		a.describeFields(name, structure)
	} else {
		// An interface is one item, since a further method breaks those who implement it.
		a.add("type %s%s %s", name, a.typeParameters(named.TypeParams()), a.spell(kind.Underlying()))
	}
	onValue := types.NewMethodSet(kind)
	onPointer := types.NewMethodSet(types.NewPointer(kind))
	// A struct that is used by pointer may gain a field that cannot be compared.
	if _, is := kind.Underlying().(*types.Struct); is && types.Comparable(kind) && onPointer.Len() == onValue.Len() {
		a.add("type %s is comparable", name)
	}
	for method := range onPointer.Methods() {
		if function := method.Obj().(*types.Func); function.Exported() {
			receiver := name
			if onValue.Lookup(nil, function.Name()) == nil {
				receiver = "*" + name
			}
			a.add("method (%s) %s%s", receiver, function.Name(), a.signature(method.Type().(*types.Signature)))
		}
	}
}

func (a *api) describeFields(owner string, structure *types.Struct) {
	for index := range structure.NumFields() {
		field := structure.Field(index)
		if field.Exported() {
			embedded := map[bool]string{true: " embedded"}[field.Embedded()]
			a.add("field %s.%s %s%s %s", owner, field.Name(), a.spell(field.Type()), embedded, structure.Tag(index))
		}
		// The fields of an embedded type that has no lines of its own.
		kind := types.Unalias(field.Type())
		if pointer, is := kind.(*types.Pointer); is {
			kind = types.Unalias(pointer.Elem())
		}
		if named, is := kind.(*types.Named); is && field.Embedded() && isHidden(named.Obj()) {
			if inner, is := named.Underlying().(*types.Struct); is {
				a.describeFields(owner, inner)
			}
		}
	}
}

func isHidden(name *types.TypeName) bool {
	return name.Pkg() != nil && (!name.Exported() || isInternal(name.Pkg()))
}

func (a *api) spell(kind types.Type) string {
	switch kind := types.Unalias(kind).(type) {
	case *types.Named:
		return a.spellNamed(kind)
	case *types.Pointer:
		return "*" + a.spell(kind.Elem())
	case *types.Slice:
		return "[]" + a.spell(kind.Elem())
	case *types.Array:
		return fmt.Sprintf("[%d]%s", kind.Len(), a.spell(kind.Elem()))
	case *types.Map:
		return "map[" + a.spell(kind.Key()) + "]" + a.spell(kind.Elem())
	case *types.Chan:
		return [...]string{types.SendRecv: "chan ", types.SendOnly: "chan<- ", types.RecvOnly: "<-chan "}[kind.Dir()] + a.spell(kind.Elem())
	case *types.Signature:
		return "func" + a.signature(kind)
	case *types.Interface:
		if kind.IsMethodSet() {
			var methods []string
			for method := range kind.Methods() {
				methods = append(methods, method.Name()+a.signature(method.Signature()))
			}
			return "interface{" + strings.Join(methods, "; ") + "}"
		}
	}
	return types.TypeString(kind, types.RelativeTo(a.own))
}

func (a *api) spellNamed(kind *types.Named) string {
	object := kind.Obj()
	name := object.Name()
	switch {
	case isHidden(object) && a.aliases[kind.String()] != "":
		return a.aliases[kind.String()]
	case isHidden(object):
		name = "(hidden)"
	case object.Pkg() != nil && object.Pkg() != a.own:
		name = strings.TrimPrefix(object.Pkg().Path(), module+"/") + "." + name
	}
	var arguments []string
	for argument := range kind.TypeArgs().Types() {
		arguments = append(arguments, a.spell(argument))
	}
	return name + bracketed(arguments)
}

func bracketed(words []string) string {
	if len(words) == 0 {
		return ""
	}
	return "[" + strings.Join(words, ", ") + "]"
}

func (a *api) typeParameters(list *types.TypeParamList) string {
	var words []string
	for parameter := range list.TypeParams() {
		words = append(words, parameter.Obj().Name()+" "+a.spell(parameter.Constraint()))
	}
	return bracketed(words)
}

func (a *api) signature(function *types.Signature) string {
	spell := func(tuple *types.Tuple) (words []string) {
		for variable := range tuple.Variables() {
			words = append(words, a.spell(variable.Type()))
		}
		return words
	}
	parameters, results := spell(function.Params()), spell(function.Results())
	if last := len(parameters) - 1; function.Variadic() {
		parameters[last] = "..." + strings.TrimPrefix(parameters[last], "[]")
	}
	text := a.typeParameters(function.TypeParams()) + "(" + strings.Join(parameters, ", ") + ")"
	if len(results) > 1 {
		return text + " (" + strings.Join(results, ", ") + ")"
	}
	return strings.Join(append([]string{text}, results...), " ")
}

func TestTheGoAPIHasAllThatAnImporterSees(t *testing.T) {
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "", `package sample
		const Size, secret = 1 << 10, 1
		type inner struct{ Depth int; other []byte }
		func (inner) Dive() {}
		type Open = state
		type state struct{ Count int }
		type Box struct{ inner; Name string "json" }
		func (*Box) Fill(first func(named *inner) error, rest ...Open) (done <-chan Box, err error)
		func (Box) unseen()
		type Sink interface{ Put(key string) }
		func Keys[K comparable](of map[K][2]int) []K { return nil }
		var Default Sink`, 0)
	must(t, err)
	checked, err := (&types.Config{IgnoreFuncBodies: true}).Check(module+"/a/sample", files, []*ast.File{file}, nil)
	must(t, err)
	want := tidy(strings.Split(`
		const Size untyped int = 1024
		field Box.Depth int
		field Box.Name string json
		field Open.Count int
		func Keys[K comparable](map[K][2]int) []K
		method (*Box) Fill(func(*(hidden)) error, ...Open) (<-chan Box, error)
		method (Box) Dive()
		type Box struct
		type Open is comparable
		type Open struct
		type Sink interface{Put(string)}
		var Default Sink`, "\n"))
	if got := listed("", tidy(describePackage(checked))); got != listed("a/sample: ", want) {
		t.Errorf("got:\n%s", got)
	}
}
