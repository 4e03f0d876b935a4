package demo

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"

	"github.com/nodekit/nodekit/examples/internal/cli"
)

type timeline struct {
	lines *log.Logger
	start time.Time
}

func newTimeline(out io.Writer) *timeline { return &timeline{log.New(out, "", 0), time.Now()} }

func (t *timeline) say(source, text string) {
	t.lines.Printf("%5.2fs  %-7s  %s", time.Since(t.start).Seconds(), source, cli.Printable(text))
}

// showMetrics prints the series that the story has moved.
func (t *timeline) showMetrics(ctx context.Context, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	moved := regexp.MustCompile(`^nodekit_(ip_(addresses_(capacity|used|free)|reuse_interval_seconds_count)|oom_records|condition_(repairs|check_results)|workqueue_results).* [1-9]\d*$`)
	series := bufio.NewScanner(response.Body)
	for series.Scan() {
		if moved.MatchString(series.Text()) {
			t.say("metrics", series.Text())
		}
	}
	return series.Err()
}

func (t *timeline) logger() logr.Logger { return logr.New(sink{t}) }

// A sink puts a log on the timeline.
type sink struct{ *timeline }

func (s sink) Init(logr.RuntimeInfo)          {}
func (s sink) Enabled(level int) bool         { return level == 0 }
func (s sink) WithValues(...any) logr.LogSink { return s }
func (s sink) WithName(string) logr.LogSink   { return s }

func (s sink) Error(err error, message string, details ...any) {
	s.Info(0, fmt.Sprintf("%s (%v)", message, err), details...)
}

func (s sink) Info(_ int, message string, details ...any) {
	var shown []string
	for pair := range slices.Chunk(details, 2) {
		switch value := pair[len(pair)-1]; {
		case pair[0] == "key", value == "": // a controller's key is a whole record
		case pair[0] == "message":
			shown = append(shown, fmt.Sprintf("%q", value))
		default:
			if d, ok := value.(time.Duration); ok {
				value = d.Round(time.Millisecond)
			}
			shown = append(shown, fmt.Sprintf("%v=%v", pair[0], value))
		}
	}
	s.say("agent", message+": "+strings.Join(shown, " "))
}
