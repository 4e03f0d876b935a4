package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodekit/nodekit/examples/internal/cli"
	"github.com/nodekit/nodekit/oom"
)

// A format writes each record as soon as it has it.
type format func(io.Writer, iter.Seq[oom.Record]) error

var formats = map[string]format{"table": writeTable, "json": writeJSON}

func writeTable(out io.Writer, records iter.Seq[oom.Record]) error {
	// The widths are fixed, since a row cannot wait for the rows to come.
	const row = "%-20s  %-13s  %-16s  %-32s  %-16s  %-8s  %-8s  %-10s  %-15s  %s\n"
	if _, err := fmt.Fprintf(out, row, "TIME", "KIND", "NAMESPACE", "POD", "CONTAINER", "REQUEST", "LIMIT", "USAGE", "PROCESS", "NODE"); err != nil {
		return err
	}
	for r := range records {
		_, err := fmt.Fprintf(out, row, r.Time.Format(time.RFC3339), r.Kind, text(r.Namespace), text(r.Pod), text(r.Container),
			size(r.RequestBytes), size(r.LimitBytes), size(r.UsageBytes), text(r.Process), text(r.Node))
		if err != nil {
			return err
		}
	}
	return nil
}

// text is for names, which in an Event or the kernel's log can be anything.
func text(name string) string { return cmp.Or(cli.Printable(name), "-") }

func size(bytes int64) string {
	if bytes == 0 {
		return "-"
	}
	return resource.NewQuantity(bytes, resource.BinarySI).String()
}

func writeJSON(out io.Writer, records iter.Seq[oom.Record]) error {
	for record := range records {
		line, err := json.Marshal(record)
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintln(out, escapeUnprintable(string(line))); err != nil {
			return err
		}
	}
	return nil
}

// escapeUnprintable covers what JSON allows in a string but a terminal would
// obey, such as the one-character form of ESC [.
func escapeUnprintable(line string) string {
	var out strings.Builder
	for _, r := range line {
		if unicode.IsPrint(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}
