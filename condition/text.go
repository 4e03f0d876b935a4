package condition

import (
	"strings"
	"unicode/utf8"
)

const (
	maxReasonBytes  = 256
	maxMessageBytes = 4096

	// Every message may have ownMessageBytes. What it has beyond that comes out of
	// sharedMessageBytes, which all types share.
	ownMessageBytes    = 512
	sharedMessageBytes = 64 * (maxMessageBytes - ownMessageBytes)
)

// A messageBudget bounds the size of all messages together. When it runs out we cut
// a message, since to refuse one would lose its status too.
type messageBudget struct{ used int }

func sharedBytes(message string) int { return max(0, len(message)-ownMessageBytes) }

// limit returns how long a message may be that takes the place of old.
func (b *messageBudget) limit(old string) int {
	return min(maxMessageBytes, ownMessageBytes+sharedMessageBytes-b.used+sharedBytes(old))
}

func (b *messageBudget) replace(old, message string) {
	b.used += sharedBytes(message) - sharedBytes(old)
}

// A cleaner makes text fit to store. The API server would replace invalid UTF-8
// itself, which would look like another writer's change for ever.
type cleaner struct {
	input, output string // the last call's, so that a repeat allocates nothing
}

func (c *cleaner) clean(text string, limit int) string {
	input := cut(text, limit)
	if input == c.input && len(c.output) <= limit {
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
