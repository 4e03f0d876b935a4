package condition

// Held counts the elements of everything in m that could grow.
func (m *Manager) Held() int {
	m.shared.lock()
	defer m.shared.unlock()
	s := &m.shared.state
	return len(s.wanted.entries) + len(s.wanted.byType) + len(s.schedule.types) + cap(s.observed.node.records) +
		cap(s.wanted.transitions.ready) + cap(s.wanted.transitions.held) + len(m.checks.byType) + len(m.checks.calls)
}
