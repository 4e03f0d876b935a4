package condition

// Held counts the elements of everything in m that could grow.
func (m *Manager) Held() int {
	m.lock()
	defer m.unlock()
	s := &m.state
	return cap(s.entries) + len(s.byType) + cap(s.transitions.pending) + cap(s.node.records)
}
