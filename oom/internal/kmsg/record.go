package kmsg

import (
	"bytes"
	"strconv"
	"time"
)

// firstUserPriority is the lowest priority whose facility is not the kernel's. The
// kernel gives no lower one to a record that user space writes.
const firstUserPriority = 8

// A record is one line of /dev/kmsg: "PRIORITY,SEQUENCE,MICROSECONDS,FLAGS;TEXT".
type record struct {
	priority int64
	stamp    time.Duration
	text     []byte // with \xNN for control characters, backslashes and what is not ASCII
}

// parseRecord reports false for any other line, such as the indented KEY=VALUE
// lines that follow some records.
func parseRecord(line []byte) (record, bool) {
	var numbers [3]int64
	for i := range numbers {
		var ok bool
		if numbers[i], line, ok = cutNumber(line); !ok || len(line) == 0 {
			return record{}, false
		}
		if line[0] == ',' {
			line = line[1:]
		}
	}
	end := bytes.IndexByte(line, ';')
	if end < 0 {
		return record{}, false
	}
	return record{numbers[0], time.Duration(numbers[2]) * time.Microsecond, line[end+1:]}, true
}

// maxDigits keeps a number of microseconds within a time.Duration.
const maxDigits = 15

// cutNumber reads the digits at the start of text.
func cutNumber(text []byte) (number int64, rest []byte, ok bool) {
	digits := 0
	for ; digits < len(text) && text[digits]-'0' <= 9; digits++ {
		number = number*10 + int64(text[digits]-'0')
	}
	return number, text[digits:], digits > 0 && digits <= maxDigits
}

// appendRecord writes a record as /dev/kmsg would. Its text is not yet escaped.
func appendRecord(out []byte, r record, sequence int64) []byte {
	for _, number := range [...]int64{r.priority, sequence, r.stamp.Microseconds()} {
		out = append(strconv.AppendInt(out, number, 10), ',')
	}
	out = append(out, "-;"...)
	for _, c := range r.text {
		if c < ' ' || c > '~' || c == '\\' {
			const hex = "0123456789abcdef"
			out = append(out, '\\', 'x', hex[c>>4], hex[c&15])
		} else {
			out = append(out, c)
		}
	}
	return append(out, '\n')
}

// unescape turns each \xNN back into its byte.
func unescape(text []byte) string {
	var out []byte
	for {
		before, after, found := bytes.Cut(text, []byte(`\x`))
		if !found || len(after) < 2 {
			return string(out) + string(text)
		}
		out = append(out, before...)
		if c, err := strconv.ParseUint(string(after[:2]), 16, 8); err == nil {
			out, text = append(out, byte(c)), after[2:]
		} else {
			out, text = append(out, `\x`...), after
		}
	}
}

func hasPrefix(text []byte, prefix string) bool {
	return len(text) >= len(prefix) && string(text[:len(prefix)]) == prefix
}
