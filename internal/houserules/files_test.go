package houserules_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestTheFilesOfEachPackageHaveAReadingOrder(t *testing.T) {
	for _, line := range goList(t, "-f", `{{.Dir}},{{join .GoFiles ","}}`, "./...") {
		dir, names, _ := strings.Cut(line, ",")
		if names == "" {
			continue // it has only tests
		}
		uses := usesBetweenFiles(t, dir, strings.Split(names, ","))
		// Whatever is left when no more files can be read is in a circle, or uses one.
		for read := true; read; {
			before := len(uses)
			maps.DeleteFunc(uses, func(_ string, needs map[string]string) bool {
				return !slices.ContainsFunc(slices.Collect(maps.Keys(needs)), func(file string) bool { return uses[file] != nil })
			})
			read = len(uses) < before
		}
		for file, needs := range uses {
			maps.DeleteFunc(needs, func(other, _ string) bool { return uses[other] == nil })
			t.Errorf("%s has no place in an order: it uses %v", filepath.Join(dir, file), needs)
		}
	}
}

// usesBetweenFiles returns, for each file, the other files that it uses and one name from each.
func usesBetweenFiles(t *testing.T, dir string, names []string) map[string]map[string]string {
	t.Helper()
	positions := token.NewFileSet()
	var parsed []*ast.File
	uses := map[string]map[string]string{}
	for _, name := range names {
		file, err := parser.ParseFile(positions, filepath.Join(dir, name), nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		parsed, uses[name] = append(parsed, file), map[string]string{}
	}
	// With no importer the imported names are errors, and the package's own are still resolved.
	info := types.Info{Uses: map[*ast.Ident]types.Object{}}
	pkg, _ := (&types.Config{Error: func(error) {}}).Check(dir, positions, parsed, &info)
	fileOf := func(pos token.Pos) string { return filepath.Base(positions.Position(pos).Filename) }
	for use, object := range info.Uses {
		if from, to := fileOf(use.Pos()), fileOf(object.Pos()); object.Pkg() == pkg && from != to {
			uses[from][to] = object.Name()
		}
	}
	return uses
}
