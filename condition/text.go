package condition

import (
	"strings"
	"unicode/utf8"
)

// A cleaner makes text fit to store. The API server would replace invalid UTF-8
// itself, which would look like another writer's change for ever.
type cleaner struct {
	input, output string // the last call's, so that a repeat allocates nothing
}

func (c *cleaner) clean(text string, limit int) string {
	input := cut(text, limit)
	if input == c.input {
		return c.output
	}
	if len(input) < len(text) {
		input = strings.Clone(input) // let go of the rest
	}
	c.input, c.output = input, input
	if !utf8.ValidString(input) {
		c.output = cut(strings.ToValidUTF8(input, string(utf8.RuneError)), limit)
	}
	return c.output
}

// cut shortens text to at most limit bytes, without splitting a character.
func cut(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	for end := limit; end > limit-utf8.UTFMax; end-- {
		if utf8.RuneStart(text[end]) {
			return text[:end]
		}
	}
	return text[:limit]
}
