package errlog_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/nodekit/nodekit/internal/errlog"
	"github.com/nodekit/nodekit/internal/testkit"
)

func TestAFailureThatFlapsIsLoggedOnceAMinute(t *testing.T) {
	var logs testkit.Logs
	var limiter errlog.Limiter
	limiter.Recovered(logs.Logger(), "Well again")
	for second := range 121 {
		limiter.Error(logs.Logger(), time.Time{}.Add(time.Duration(second)*time.Second), fmt.Errorf("try %d\n\x1b[2J", second), "Failed")
		limiter.Recovered(logs.Logger(), "Well again")
	}
	if len(logs.Containing("Failed")) != 3 || len(logs.Containing("skipped=59")) != 2 || len(logs.Containing("skipped=0")) != 0 ||
		len(logs.Containing("Well again")) != 3 || len(logs.Containing(`try 0`)) != 1 || len(logs.Containing("\x1b")) != 0 ||
		len(logs.Containing("errlog_test.go")) != 6 {
		t.Errorf("got:\n%s", &logs)
	}
}

func TestOrdinaryTextAndErrorsPassUnchanged(t *testing.T) {
	err := errors.New(`node "ñ" is 100% C:\full`)
	if got := errlog.Printable(err); !errors.Is(got, err) {
		t.Errorf("got %q, want the error itself", got)
	}
	if got, want := errlog.Text("a \"b\"\n\xff"), `a "b"\n\xff`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func FuzzTextIsPrintable(f *testing.F) {
	f.Add("a\n\x1b[2J\u202e\xff")
	f.Fuzz(func(t *testing.T, text string) {
		got := errlog.Text(text)
		if !utf8.ValidString(got) || strings.ContainsFunc(got, func(r rune) bool { return !unicode.IsPrint(r) }) || errlog.Text(got) != got {
			t.Errorf("%q gives %q", text, got)
		}
	})
}
