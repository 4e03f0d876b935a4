// Package cli is the plumbing that the example programs share.
package cli

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"unicode"

	"k8s.io/klog/v2"
)

// Main parses the flags and calls run with a context that SIGINT or SIGTERM
// ends. A second signal ends the process. A failure is one line and status 1.
func Main(run func(context.Context) error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	err := parseFlags()
	if err == nil {
		err = run(ctx)
	}
	klog.Flush()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintf(os.Stderr, "%s: %s\n", filepath.Base(os.Args[0]), Printable(err.Error()))
		os.Exit(1)
	}
}

func parseFlags() error {
	flags := flag.CommandLine
	flags.Init(flags.Name(), flag.ContinueOnError)
	flags.SetOutput(io.Discard) // or the usage text buries the cause
	switch err := flags.Parse(os.Args[1:]); {
	case errors.Is(err, flag.ErrHelp):
		flags.SetOutput(os.Stdout)
		flag.Usage()
		return err
	case err != nil:
		return fmt.Errorf("%w (see -help)", err)
	case flags.NArg() > 0:
		return fmt.Errorf("unexpected argument %q (see -help)", flags.Arg(0))
	}
	return nil
}

// Printable escapes whatever in text could move a terminal's cursor or forge a line.
func Printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}
