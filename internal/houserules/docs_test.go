package houserules_test

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"
)

// files returns the text of each file with that extension, by path.
func files(t *testing.T, extension string) map[string]string {
	t.Helper()
	tree, texts := os.DirFS(root), map[string]string{}
	err := fs.WalkDir(tree, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || path.Ext(name) != extension {
			return err
		}
		text, err := fs.ReadFile(tree, name)
		texts[name] = string(text)
		return err
	})
	if err != nil || len(texts) == 0 {
		t.Fatalf("found %d %s files and %v", len(texts), extension, err)
	}
	return texts
}

func words(text string) string { return strings.Join(strings.Fields(text), " ") }

func TestCodeInTheDocsIsCodeThatCompiles(t *testing.T) {
	var compiled strings.Builder
	for _, source := range files(t, ".go") {
		compiled.WriteString(words(source))
	}
	codeBlock := regexp.MustCompile("(?s)```go\\s(.*?)```")
	for name, page := range files(t, ".md") {
		for _, block := range codeBlock.FindAllStringSubmatch(page, -1) {
			if !strings.Contains(compiled.String(), words(block[1])) {
				t.Errorf("%s: no Go file has\n%s", name, block[1])
			}
		}
	}
}

func TestLinksInTheDocsLeadToFiles(t *testing.T) {
	localLink := regexp.MustCompile(`\]\(([\w./-]+)(#[\w-]*)?\)`)
	for name, page := range files(t, ".md") {
		prose := regexp.MustCompile("(?s)```.*?```|`[^`]*`").ReplaceAllString(page, "")
		for _, link := range localLink.FindAllStringSubmatch(prose, -1) {
			if _, err := os.Stat(path.Join(root, path.Dir(name), link[1])); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
}
