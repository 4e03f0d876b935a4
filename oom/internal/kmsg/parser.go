package kmsg

import (
	"bytes"
	"cmp"
	"time"
)

// A Kill is one run of the OOM killer that had a victim.
type Kill struct {
	Stamp   time.Duration // of the line that names the victim
	PID     int64
	Process string
	// ScoreAdj is the victim's oom_score_adj, which older kernels do not give.
	ScoreAdj    int64
	HasScoreAdj bool
	AnonBytes   int64

	// Cgroup is the victim's. It is empty if the kernel left out the report.
	Cgroup string
	// LimitCgroup is the one whose limit was reached, if that is known.
	LimitCgroup string
	// Global says that the machine itself ran out of memory.
	Global bool

	// Group is the cgroup whose other processes were killed with the victim.
	Group string
	// Amends says that this is the previous Kill again, now with its Group. The kernel
	// tells of the group in a later line, and we do not wait for one that may never come.
	Amends bool
}

const (
	// maxLine is twice the longest record that /dev/kmsg gives.
	maxLine = 16 << 10
	// maxReportAge is how long after a report's summary its victim may be named.
	maxReportAge = 10 * time.Second
)

// The lines of a report that say which cgroups it is about, since Linux 5.0 and before.
const (
	summaryPrefix    = "oom-kill:"
	oldSummaryPrefix = "Task in "
	oldSummaryMiddle = " killed as a result of limit of "
)

// A Parser finds the kills in a log that has the format of /dev/kmsg. The zero Parser
// is ready. It allocates nothing for a line that is no kill.
type Parser struct {
	partial []byte // the start of a line whose end has not been read yet
	tooLong bool   // that line is being skipped

	summary   []byte // of the report whose victim has not been named yet
	summaryAt time.Duration
	chosen    bool // an old kernel has said whom it chose for that report

	last     Kill // from the latest line that named a victim
	hasLast  bool
	lastSent bool // last was returned, and not taken for a member of a group
	inGroup  bool // the lines that name victims are those of a group kill
}

// Parse takes the next bytes of the log, and appends the kills that they complete.
func (p *Parser) Parse(kills []Kill, data []byte) []Kill {
	for len(data) > 0 {
		end := bytes.IndexByte(data, '\n')
		if end < 0 {
			p.keepPartial(data)
			break
		}
		line := data[:end]
		data = data[end+1:]
		if len(p.partial) > 0 || p.tooLong {
			p.keepPartial(line)
			line, p.partial, p.tooLong = p.partial, p.partial[:0], false
		}
		if r, ok := parseRecord(line); ok && r.priority < firstUserPriority && len(r.text) > 0 && len(line) <= maxLine {
			kills = p.takeRecord(kills, r)
		}
	}
	return kills
}

// Reset forgets the report in hand. Call it when records have been lost.
func (p *Parser) Reset() { *p = Parser{partial: p.partial[:0], summary: p.summary[:0]} }

func (p *Parser) keepPartial(data []byte) {
	if p.tooLong = p.tooLong || len(p.partial)+len(data) > maxLine; p.tooLong {
		p.partial = p.partial[:0]
	} else {
		p.partial = append(p.partial, data...)
	}
}

// takeRecord matches at the start of the text, since a process can have any name and
// many lines hold one.
func (p *Parser) takeRecord(kills []Kill, r record) []Kill {
	switch r.text[0] {
	case 'M', 'O', 'K':
		if text, global := cutCause(r.text); hasPrefix(text, victimPrefix) {
			return p.takeVictim(kills, text, r.stamp, global)
		} else if hasPrefix(text, "Kill process ") {
			p.takeChoice()
		}
	case 'T', 'o':
		if hasPrefix(r.text, "Tasks in ") {
			return p.takeGroup(kills, r)
		} else if hasPrefix(r.text, summaryPrefix) || hasPrefix(r.text, oldSummaryPrefix) {
			p.summary, p.summaryAt, p.chosen, p.inGroup = append(p.summary[:0], r.text...), r.stamp, false, false
			return kills
		}
	}
	if len(p.summary) > 0 {
		p.continueSummary(r.text)
	}
	return kills
}

// continueSummary joins the pieces of a summary. The kernel writes it in several
// steps, which become records of their own if it is long or another comes between.
func (p *Parser) continueSummary(text []byte) {
	last := p.summary[len(p.summary)-1]
	switch {
	case bytes.Contains(text, []byte(" invoked oom-killer: ")):
		p.summary = p.summary[:0] // the next report has begun, so that one had no victim
	case len(p.summary) > maxLine:
	case text[0] == ',', text[0] == '/' && (last == '=' || last == ' '), hasPrefix(text, oldSummaryMiddle):
		p.summary = append(p.summary, text...)
	}
}

// takeChoice takes the line that old kernels write before each kill. A second one
// means that the first victim had exited, and that this kill's report was left out.
func (p *Parser) takeChoice() {
	if p.chosen {
		p.summary = p.summary[:0]
	}
	p.chosen = true
}

const victimPrefix = "Killed process "

// cutCause removes the words before victimPrefix, which old kernels do not write.
func cutCause(text []byte) (rest []byte, global bool) {
	for i, cause := range [...]string{"Memory cgroup out of memory: ", "Out of memory: ", "Out of memory (oom_kill_allocating_task): "} {
		if hasPrefix(text, cause) {
			return text[len(cause):], i > 0
		}
	}
	return text, false
}

// takeVictim takes "Killed process PID (NAME) total-vm:...".
func (p *Parser) takeVictim(kills []Kill, text []byte, stamp time.Duration, global bool) []Kill {
	pid, text, ok := cutNumber(text[len(victimPrefix):])
	nameStart, nameEnd := bytes.IndexByte(text, '('), bytes.LastIndex(text, []byte("total-vm:"))
	if nameEnd > 0 {
		nameEnd = bytes.LastIndexByte(text[:nameEnd], ')')
	}
	if !ok || nameStart < 0 || nameEnd < nameStart {
		return kills
	}
	kill := Kill{Stamp: stamp, PID: pid, Process: unescape(text[nameStart+1 : nameEnd]), Global: global}
	kill.ScoreAdj, kill.HasScoreAdj = numberAfter(text[nameEnd:], "oom_score_adj:")
	kilobytes, _ := numberAfter(text[nameEnd:], "anon-rss:")
	kill.AnonBytes = kilobytes << 10
	if stamp-p.summaryAt <= maxReportAge {
		kill.readSummary(p.summary)
	}
	p.summary = p.summary[:0]

	p.inGroup = p.inGroup && sameGroup(&p.last, &kill)
	p.last, p.hasLast, p.lastSent = kill, true, !p.inGroup
	if p.inGroup {
		return kills
	}
	return append(kills, kill)
}

// sameGroup tells the next member of a group from the victim of a kill whose report
// was left out. Their lines look the same, but the kernel names the members in one
// loop, and they have usually inherited one score. A mistake changes only a count.
func sameGroup(last, next *Kill) bool {
	gap := next.Stamp - last.Stamp
	return gap < 20*time.Millisecond || gap < 100*time.Millisecond && last.ScoreAdj == next.ScoreAdj
}

// takeGroup takes the line that follows the first victim of a group kill. The
// kernel's rate limit does not apply to it.
func (p *Parser) takeGroup(kills []Kill, r record) []Kill {
	group, ok := bytes.CutSuffix(r.text[len("Tasks in "):], []byte(" are going to be killed due to memory.oom.group set"))
	if !ok || !hasPrefix(group, "/") {
		return kills
	}
	if !p.hasLast || r.stamp-p.last.Stamp > maxReportAge {
		p.last, p.lastSent = Kill{Stamp: r.stamp}, false // the victim's line was lost
	}
	kill := p.last
	kill.Group, kill.Amends = unescape(group), p.lastSent
	kill.Cgroup = cmp.Or(kill.Cgroup, kill.Group)
	p.last.Stamp, p.hasLast, p.inGroup = r.stamp, false, true
	return append(kills, kill)
}

// readSummary sets the cgroups, if the summary is about this victim.
func (k *Kill) readSummary(summary []byte) {
	if text, ok := bytes.CutPrefix(summary, []byte(oldSummaryPrefix)); ok {
		// A process can be named "Task in /x", but the middle is too long for a name.
		if victim, limit, ok := bytes.Cut(text, []byte(oldSummaryMiddle)); ok {
			k.Cgroup, k.LimitCgroup = unescape(victim), unescape(limit)
		}
		return
	}
	// Only the name can imitate a field. It comes after the cgroups and before the PID.
	head, text, _ := bytes.Cut(summary, []byte(",task_memcg="))
	victim, text, _ := bytes.Cut(text, []byte(",task="))
	pid, ok := numberAfter(text[max(bytes.LastIndex(text, []byte(",pid=")), 0):], ",pid=")
	if !ok || pid != k.PID {
		return
	}
	_, limit, _ := bytes.Cut(head, []byte(",oom_memcg="))
	k.Cgroup, k.LimitCgroup = unescape(victim), unescape(limit)
	k.Global = bytes.HasSuffix(head, []byte(",global_oom")) // Linux 5.0 says so only here
}

// numberAfter reads the number, which may be negative, that follows label in text.
func numberAfter(text []byte, label string) (int64, bool) {
	_, text, _ = bytes.Cut(text, []byte(label))
	text, negative := bytes.CutPrefix(text, []byte("-"))
	number, _, ok := cutNumber(text)
	switch {
	case !ok:
		return 0, false
	case negative:
		return -number, true
	}
	return number, true
}
