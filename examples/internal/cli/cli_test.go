package cli_test

import (
	"testing"

	"github.com/nodekit/nodekit/examples/internal/cli"
)

func TestPrintableEscapesOnlyWhatATerminalActsOn(t *testing.T) {
	for text, want := range map[string]string{
		`"it's" 100% 日本`:           `"it's" 100% 日本`,
		"a\x1b[2J\r\nb\u202ec\xff": `a\x1b[2J\r\nb\u202ec` + "\ufffd",
	} {
		if got := cli.Printable(text); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
